#include "support/severity.hpp"

#include "cxrsev/engine/inference/predictor.hpp"
#include "cxrsev/engine/tasks/objective.hpp"
#include "cxrsev/engine/training/lr_scheduler.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "cxrsev/models/weights/pretrained.hpp"
#include "support/generated_data.hpp"
#include "support/tensors.hpp"

namespace cxrsev {
namespace {

TEST(EvidentialLoss, MatchesStudentsTInValuesAndGradients) {
  const at::Tensor outputs = (8 * create_seeded_tensor("outputs", {6, 4})).to(get_test_device()).requires_grad_();
  const at::Tensor losses =
      compute_evidential_losses(outputs, 6 * create_seeded_tensor("truth", {6}).to(get_test_device()), 0.05);
  losses.sum().backward();
  EXPECT_LT(compute_max_abs_diff(losses, get_severity_reference("evidential")["losses"]), 1e-5);
  EXPECT_LT(compute_max_abs_diff(outputs.grad(), get_severity_reference("evidential")["gradients"]), 1e-5);
}

TEST(EvidentialHead, ReportsVariancesInTargetUnits) {
  const auto inverse_softplus = [](double value) { return std::log(std::expm1(value)); };
  Table rows({"id"});
  rows.add_row({"a"});
  // These outputs give nu = 4, alpha = 3 and beta = 1; the target's standard deviation is 10.
  const at::Tensor outputs =
      at::tensor({0.5, inverse_softplus(4), inverse_softplus(2), inverse_softplus(1)}).view({1, 4});
  const ModelCard card{.targets = {{"t", 20, 10, 0, 100}}, .evidential = true, .task_name = "regression"};
  const RegressionEstimates estimates =
      read_regression_estimates(create_objective(card)->build_predictions_table(rows, outputs), "t");
  EXPECT_NEAR(estimates.values[0], 25, 1e-6);
  EXPECT_NEAR(estimates.aleatoric[0], 50, 1e-3);
  EXPECT_NEAR(estimates.epistemic[0], 12.5, 1e-3);
}

TEST(PlateauScheduler, MatchesPyTorch) {
  const Json& expected = get_severity_reference("plateau");
  std::vector<double> losses;
  for (const double loss : expected["losses"]) {
    losses.push_back(loss);
    EXPECT_EQ(compute_learning_rate({.epochs = 100, .lr = 1, .schedule = Schedule::plateau}, std::ssize(losses), 0, 1,
                                    losses),
              expected["rates"][losses.size() - 1]);
  }
}

TEST(ResolveConfig, DisablesFlipForLateralizedTargets) {
  Config config{.data = {.targets = {"extent"}}, .model = {.name = "resnet18"}};
  EXPECT_TRUE(resolve_config(config).augment.flip);
  config.data.targets.emplace_back("extent_left");
  EXPECT_FALSE(resolve_config(config).augment.flip);
  config.data.targets = {"S-A", "S-D"};
  EXPECT_FALSE(resolve_config(config).augment.flip);
  config.data.targets = {"extent", "opacity"};
  EXPECT_TRUE(resolve_config(config).augment.flip);
}

class Severity : public testing::Test {
 protected:
  Severity() {
    config.data = {.manifest = temp_directory / "unused.csv", .image_size = 64, .targets = {"depth", "hidden"}};
    config.model.name = "tmf_rse";
    config.model.encoder = "vit_micro_8";
    config.train = {.epochs = 12, .batch_size = 16, .lr = 5e-4, .clip_norm = 1};
  }

  RunDirectory train_run(const std::string& name, std::optional<int> pause_after_epochs = {}) const {
    const RunDirectory run{temp_directory / name};
    run_training_job({.config = resolve_config(config),
                      .run = run,

                      .pause_after_epochs = pause_after_epochs,
                      .cache_directory = temp_directory / "cache"},
                     data);
    return run;
  }

  static double read_best_epoch_value(const RunDirectory& run, const std::string& column) {
    return run.read_history().get_column_values(
        column)[run.read_history().find_best_epoch(load_config(run.config_file()).train.select_by) - 1];
  }

  ModelInputs load_validation_inputs() const {
    ModelInputs inputs{.zone_embeddings = data.val.zone_embeddings};
    for (const CachedImage& image : data.val.images) image.read(inputs.images.emplace_back(64 * 64));
    for (const CachedImage& mask : data.val.masks) mask.read(inputs.masks.emplace_back(64 * 64));
    return inputs;
  }

  TemporaryDirectory temp_directory;
  Config config;
  TrainingData data = generate_lung_regression_data(temp_directory / "cache", 64, 96, 16);
};

TEST_F(Severity, FusionLearnsFromZoneEmbeddingsWithoutUpdatingFrozenEncoder) {
  const RunDirectory run = train_run("run");
  // A constant prediction has an MAE of 1 for `depth` and about 0.7 for `hidden`.
  EXPECT_LT(read_best_epoch_value(run, "val_mae_depth"), 0.7);
  EXPECT_LT(read_best_epoch_value(run, "val_mae_hidden"), 0.25);

  const TensorMap trained_weights = read_safetensors(run.weights_file()).tensors;
  for (const auto& [name, initial_weight] :
       create_random_init_model(run.read_model_card().spec, config.train.seed)->state_dict())
    EXPECT_EQ(trained_weights.at(name).equal(initial_weight), !name.starts_with("head.")) << name;

  Predictor predictor(run, "auto");
  predictor.predict_batch(load_validation_inputs());
  EXPECT_THAT(read_required_numbers(predictor.build_predictions_table(data.val.rows), "hidden_pred"),
              testing::Pointwise(testing::DoubleNear(0.03),
                                 read_required_numbers(read_csv(run.predictions_file(), {"id"}), "hidden_pred")));
}

TEST_F(Severity, ResumedRunWithCachedFeaturesMatchesUninterruptedRun) {
  config.train.epochs = 2;
  config.model.head.dropout = 0.2;
  const RunDirectory uninterrupted_run = train_run("uninterrupted");
  const Paths cache_files = list_files(temp_directory / "cache");
  train_run("paused", 1);
  EXPECT_EQ(read_file(train_run("paused").predictions_file(), megabyte),
            read_file(uninterrupted_run.predictions_file(), megabyte));
  EXPECT_EQ(list_files(temp_directory / "cache"), cache_files);

  // Different input images or encoder weights must miss the feature cache.
  config.data.lung_masked = true;
  train_run("masked", 1);
  const size_t file_count_after_masking = list_files(temp_directory / "cache").size();
  EXPECT_GT(file_count_after_masking, cache_files.size());
  config.train.seed = 1;
  train_run("different_encoder", 1);
  EXPECT_GT(list_files(temp_directory / "cache").size(), file_count_after_masking);
}

TEST_F(Severity, FusionFineTunesAnEncoderThatIsNotFrozen) {
  config.train.epochs = 1;
  config.model.frozen = false;
  const RunDirectory run = train_run("run");
  const TensorMap trained_weights = read_safetensors(run.weights_file()).tensors;
  for (const auto& [name, initial_weight] :
       create_random_init_model(run.read_model_card().spec, config.train.seed)->state_dict())
    EXPECT_FALSE(trained_weights.at(name).equal(initial_weight)) << name;
}

using SlowSeverity = Severity;

TEST_F(SlowSeverity, PlainAndEvidentialHeadsTrainOnResNet) {
  config.train.epochs = 6;
  config.augment = {.crop_min_area = 1, .rotation = 0};
  data.targets.pop_back();
  config.model = {.name = "resnet18"};
  for (const bool evidential : {false, true}) {
    config.model.evidential = evidential;
    const RunDirectory run = train_run(evidential ? "evidential" : "plain");
    EXPECT_LT(read_best_epoch_value(run, "val_mae"), 0.7);
    EXPECT_EQ(read_csv(run.predictions_file(), {"id"}).has_column("depth_epistemic"), evidential);
  }
}

TEST_F(Severity, LungMaskedModelIgnoresPixelsOutsideMask) {
  config.model = {.name = "vit_micro_8"};
  config.train.epochs = 1;
  config.data.lung_masked = true;
  const RunDirectory run = train_run("run");
  const auto predict_with_region_overwritten = [&](std::optional<uint8_t> mask_value) {
    ModelInputs inputs = load_validation_inputs();
    for (size_t i = 0; i < inputs.images[0].size(); ++i) {
      if (inputs.masks[0][i] == mask_value) inputs.images[0][i] = 7;
    }
    Predictor predictor(run, "auto");
    predictor.predict_batch(inputs);
    return predictor.build_predictions_table(data.val.rows).get_column("depth_pred");
  };
  EXPECT_EQ(predict_with_region_overwritten(0), predict_with_region_overwritten({}));
  EXPECT_NE(predict_with_region_overwritten(255), predict_with_region_overwritten({}));
}

TEST_F(Severity, UnetLearnsMasksUnderGeometricAugmentation) {
  config.data.targets.clear();
  data.targets.clear();
  config.model = {.name = "unet"};
  config.augment = {.crop_min_area = 0.6, .rotation = 90, .crop_max_area = 1.3, .haze = 0.2};
  config.train = {.epochs = 5, .batch_size = 8, .lr = 3e-3};
  const RunDirectory run = train_run("run");
  EXPECT_GT(read_best_epoch_value(run, "val_dice"), 0.9);

  Predictor predictor(run, "auto");
  predictor.predict_batch(load_validation_inputs());
  const Pixels lung_map = predictor.get_lung_probability_map(0);
  EXPECT_GT(lung_map[10 * 64 + 32], 127);
  EXPECT_LT(lung_map[50 * 64 + 32], 127);
}

}  // namespace
}  // namespace cxrsev
