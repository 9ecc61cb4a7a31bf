#include "cxrsev/engine/training/optimizer.hpp"

#include "cxrsev/engine/training/lr_scheduler.hpp"
#include "support/zoo.hpp"

namespace cxrsev {
namespace {

at::Tensor compute_ten_step_losses(const std::string& name, const TrainConfig& config, bool scale_loss = false) {
  const auto model = create_seeded_model(name);
  Optimizer optimizer(*model, config, scale_loss);
  std::vector<at::Tensor> losses;
  for (int step = 0; step < 10; ++step) {
    const at::Tensor loss =
        compute_reference_loss(model->forward(create_seeded_images(fmt::format("step {}", step), 64), {}));
    optimizer.backward(loss);
    optimizer.step(create_learning_rate_tensor(config.lr, get_test_device()));
    losses.push_back(loss.detach());
  }
  return at::stack(losses);
}

// The weight decay is large enough to affect the loss within ten steps.
const TrainConfig adamw_config{.lr = 2e-5, .weight_decay = 50};

class AdamW : public testing::TestWithParam<std::string> {};

TEST_P(AdamW, TenStepsMatchPyTorch) {
  EXPECT_LT(compute_max_abs_diff(compute_ten_step_losses(GetParam(), adamw_config),
                                 get_vit_reference()["architectures"][GetParam()]["losses"]),
            1e-4);
}

INSTANTIATE_TEST_SUITE_P(Vits, AdamW, testing::Values("vit_ti_16", "vit_s_16", "vit_b_16"), get_model_test_name);
INSTANTIATE_TEST_SUITE_P(SlowVits, AdamW, testing::Values("vit_b_32", "vit_l_16", "vit_l_32"), get_model_test_name);

TEST(Optimizer, AdamSgdAndClippingMatchPyTorch) {
  const std::map<std::string, TrainConfig> configs{
      {"adam", {.optimizer = OptimizerKind::adam, .lr = 2e-5, .weight_decay = 0.1}},
      {"sgd", {.optimizer = OptimizerKind::sgd, .lr = 1e-3, .weight_decay = 0.1}},
      {"clipped", {.optimizer = OptimizerKind::sgd, .lr = 1e-2, .weight_decay = 0, .momentum = 0, .clip_norm = 0.5}}};
  for (const auto& [name, config] : configs) {
    for (const bool scale_loss : {false, true}) {
      EXPECT_LT(compute_max_abs_diff(compute_ten_step_losses("vit_ti_16", config, scale_loss),
                                     get_vit_reference()["optimizers"][name]),
                1e-4)
          << name;
    }
  }
}

TEST(Optimizer, OverflowSkipsStepAndHalvesLossScale) {
  const auto model = create_seeded_model("vit_micro_8");
  const at::Tensor initial_weight = model->state_dict().at("head.weight").clone();
  Optimizer optimizer(*model, adamw_config, /*scale_loss=*/true);
  optimizer.backward(
      1e6 * compute_reference_loss(model->forward(create_seeded_images("images", 64), {.compute_dtype = at::kHalf})));
  optimizer.step(create_learning_rate_tensor(1, get_test_device()));
  EXPECT_TRUE(model->state_dict().at("head.weight").equal(initial_weight));
  EXPECT_EQ(optimizer.state_dict().at("optimizer.loss_scale").item<float>(), 32768);
  EXPECT_EQ(optimizer.state_dict().at("optimizer.steps").item<float>(), 0);
}

TEST(LrScheduler, RatesFollowTheirDefinitions) {
  TrainConfig config{.epochs = 6, .lr = 1, .schedule = Schedule::cosine_per_epoch};
  EXPECT_DOUBLE_EQ(compute_learning_rate(config, 2, 3, 4), 0.75);  // PyTorch's CosineAnnealingLR(T_max=6) at epoch 2
  config.schedule = Schedule::step;
  EXPECT_DOUBLE_EQ(compute_learning_rate(config, 1, 3, 4), 1);
  EXPECT_DOUBLE_EQ(compute_learning_rate(config, 4, 0, 4), 0.01);
  config.schedule = Schedule::cosine;
  config.warmup_epochs = 1;
  EXPECT_DOUBLE_EQ(compute_learning_rate(config, 0, 0, 4), 0.25);
  EXPECT_DOUBLE_EQ(compute_learning_rate(config, 1, 0, 4), 1);
  EXPECT_DOUBLE_EQ(compute_learning_rate(config, 3, 2, 4), 0.5);
}

TEST(TrainingStage, ImageSizeGrowsToFullSizeByTheLastThirdOfEpochs) {
  Config config{.data = {.image_size = 500}, .model = {.name = "vit_b_16"}, .train = {.epochs = 50}};
  EXPECT_EQ(get_training_stage(config, 0), (TrainingStage{500, 0}));
  config.train.start_scale = 0.5;
  config.train.token_drop = 0.25;
  for (const auto& [epoch, stage] : std::map<int, TrainingStage>{
           {0, {256, 0.25}}, {15, {256, 0.25}}, {16, {384, 0.25}}, {32, {384, 0.25}}, {33, {500, 0}}, {49, {500, 0}}}) {
    EXPECT_EQ(get_training_stage(config, epoch), stage) << epoch;
  }
  config.train.epochs = 1;
  EXPECT_EQ(get_training_stage(config, 0), (TrainingStage{500, 0}));
}

TEST(EpochSampler, ShufflesOrBalancesLabels) {
  Strings labels(2000, "common");
  std::fill_n(labels.begin(), 100, "rare");
  const auto count_rare_samples = [](const RowIndices& row_indices) {
    return std::ranges::count_if(row_indices, [](size_t row) { return row < 100; });
  };
  const RowIndices first_epoch_indices = sample_epoch_indices({}, 0, labels);
  EXPECT_EQ(std::set(first_epoch_indices.begin(), first_epoch_indices.end()).size(), 2000);
  EXPECT_NE(first_epoch_indices, sample_epoch_indices({}, 1, labels));
  EXPECT_NEAR(count_rare_samples(sample_epoch_indices({.balanced_sampling = true}, 0, labels)), 1000, 70);
}

}  // namespace
}  // namespace cxrsev
