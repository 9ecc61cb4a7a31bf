#include "cxrsev/engine/training/training.hpp"

#include <csignal>
#include <cstring>
#include <ctime>

#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/engine/device/device.hpp"
#include "cxrsev/engine/inference/predictor.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/predictions.hpp"
#include "cxrsev/ops/fused_ops.hpp"
#include "cxrsev/ops/kernel_trace.hpp"
#include "support/generated_data.hpp"
#include "support/tensors.hpp"

namespace cxrsev {
namespace {

class Training : public testing::Test {
 protected:
  Training() : data(generate_classification_data(temp_directory / "cache", 18, 44, 16)) {
    config.data = {.manifest = "unused.csv", .image_size = 16, .resize_factor = 1.125};
    config.model.name = "vit_micro_8";
    config.train = {.epochs = 6, .lr = 3e-3, .select_by = "loss"};
  }

  RunDirectory train_run(const std::string& name, std::optional<int> pause_after_epochs = {}) const {
    RunDirectory run{temp_directory / name};
    run_training_job({.config = config,
                      .run = run,
                      .pause_after_epochs = pause_after_epochs,
                      .writes_in_background = writes_in_background},
                     data);
    return run;
  }

  void enable_all_random_operations() {
    data = generate_classification_data(temp_directory / "cache", 64, 44, 16);
    config.data = {.manifest = "unused.csv", .image_size = 64};
    config.model.head.dropout = 0.2;
    config.train.token_drop = 0.5;
    config.train.start_scale = 0.5;
  }

  static at::Tensor read_sample_weight(const RunDirectory& run) {
    return read_safetensors(run.weights_file()).tensors.at("blocks.0.mlp.fc1.weight");
  }

  TemporaryDirectory temp_directory;
  TrainingData data;
  Config config;
  std::optional<bool> writes_in_background;
};

TEST_F(Training, LearnsInEveryPrecision) {
  for (const Precision precision : {Precision::automatic, Precision::fp32, Precision::bf16, Precision::fp16}) {
    config.train.precision = precision;
    const RunDirectory run = train_run(std::to_string(static_cast<int>(precision)));
    EXPECT_EQ(run.read_history().get_column_values("val_accuracy").back(), 1);
    EXPECT_EQ(run.read_history().get_column_values("val_count_bright_as_bright").back(), 8);
    EXPECT_TRUE(run.is_finished());
    EXPECT_FALSE(fs::exists(run.checkpoint_file()));
  }
}

TEST_F(Training, SeedDeterminesWeights) {
  config.model.head.dropout = 0.2;
  const std::string first_weights = read_file_contents(train_run("a").weights_file());
  EXPECT_TRUE(first_weights == read_file_contents(train_run("b").weights_file()));
  config.train.seed = 1;
  EXPECT_FALSE(first_weights == read_file_contents(train_run("c").weights_file()));
}

TEST_F(Training, LearnsWithProgressiveResizingAndTokenDrop) {
  enable_all_random_operations();
  const RunDirectory token_drop_run = train_run("token_drop");
  EXPECT_EQ(token_drop_run.read_history().get_column_values("val_accuracy").back(), 1);
  config.train.token_drop = 0;
  const RunDirectory resizing_only_run = train_run("resizing_only");
  EXPECT_FALSE(read_sample_weight(resizing_only_run).equal(read_sample_weight(token_drop_run)));
  config.train.start_scale = 1;
  EXPECT_FALSE(read_sample_weight(train_run("baseline")).equal(read_sample_weight(resizing_only_run)));
}

TEST_F(Training, PausedRunResumesBitExactly) {
  enable_all_random_operations();
  EXPECT_EQ(train_run("paused", 1).read_history().epoch_count(), 1);
  EXPECT_FALSE(train_run("paused", 3).is_finished());
  EXPECT_TRUE(read_file_contents(train_run("paused").weights_file()) ==
              read_file_contents(train_run("uninterrupted").weights_file()));
}

TEST_F(Training, BackgroundWritesChangeNoResult) {
  // Accuracy saturates, so later epochs are not the best and skip their checkpoints.
  config.train.select_by = "accuracy";
  config.train.epochs = 9;
  writes_in_background = false;
  const RunDirectory expected_run = train_run("foreground");
  ASSERT_LT(expected_run.read_history().find_best_epoch("accuracy"), 6);
  writes_in_background = true;
  EXPECT_EQ(train_run("background", 7).read_history().epoch_count(), 7);
  const RunDirectory run = train_run("background");
  EXPECT_TRUE(read_file_contents(run.weights_file()) == read_file_contents(expected_run.weights_file()));
  EXPECT_EQ(read_file_contents(run.predictions_file()), read_file_contents(expected_run.predictions_file()));
  EXPECT_EQ(run.read_history().get_column_values("val_loss"),
            expected_run.read_history().get_column_values("val_loss"));
}

TEST_F(Training, FailedBackgroundWriteStopsTrainingAndResumingRestoresTheWeights) {
  writes_in_background = true;
  const RunDirectory run{temp_directory / "run"};
  fs::create_directories(run.weights_file() / "subdirectory");
  EXPECT_THAT(capture_error_message<std::exception>([&] { train_run("run"); }), HasSubstr("model.safetensors"));
  EXPECT_FALSE(fs::exists(run.history_file()));
  fs::remove_all(run.weights_file());
  EXPECT_TRUE(read_file_contents(train_run("run", 1).weights_file()) ==
              read_file_contents(train_run("uninterrupted", 1).weights_file()));
}

TEST_F(Training, FusedStepResumesBitExactlyWithEachOptimizer) {
  // A resumed run casts its 16-bit weights again, so this fails if a step leaves them out of date.
  const ops::GpuEmulationGuard emulation;
  data = generate_classification_data(temp_directory / "cache", 18, 4, 2);
  for (const auto& [name, optimizer] : {std::pair{"adamw", OptimizerKind::adamw}, {"sgd", OptimizerKind::sgd}}) {
    config.train = {.epochs = 3, .optimizer = optimizer, .lr = 0.01, .select_by = "loss", .precision = Precision::bf16};
    config.train.batch_size = config.train.accumulation = 2;
    const ops::KernelTrace trace;
    train_run(name, 1);
    const History history = train_run(name).read_history();
    EXPECT_EQ(history.get_column_values("val_loss"),
              train_run(fmt::format("uninterrupted {}", name)).read_history().get_column_values("val_loss"));
    EXPECT_EQ(trace.has_call(ops::Backend::cuda, "adam"), optimizer == OptimizerKind::adamw);
  }
}

TEST_F(Training, AppendsToEventFileAndCompletesTruncatedRecord) {
  const RunDirectory run = train_run("run", 2);
  fs::create_hard_link(run.events_file(), temp_directory / "events_hard_link");
  fs::resize_file(run.events_file(), fs::file_size(run.events_file()) - 5);
  train_run("run");
  const std::string events = temp_directory.read("events_hard_link");
  EXPECT_TRUE(events == read_file_contents(run.events_file()));
  EXPECT_EQ(events.size(), fs::file_size(train_run("uninterrupted").events_file()));
  // The first record's length, checksum and wall_time tag, as TensorBoard's own writer frames them.
  EXPECT_EQ(events.substr(0, 13), std::string("\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22\x09", 13));
  double wall_time = 0;
  std::memcpy(&wall_time, &events[13], sizeof wall_time);
  EXPECT_NEAR(wall_time, static_cast<double>(std::time(nullptr)), 3600);
  EXPECT_THAT(events, HasSubstr("accuracy/val"));
}

TEST_F(Training, ConcurrentRunsOnOneDeviceMatchSingleRun) {
  enable_all_random_operations();
  run_parallel_jobs(1, 3, [&](size_t) { train_run("single_run"); });
  run_parallel_jobs(3, 3, [&](size_t i) { train_run(std::to_string(i)); });
  for (const char* name : {"0", "1", "2"})
    EXPECT_TRUE(read_sample_weight({temp_directory / name}).equal(read_sample_weight({temp_directory / "single_run"})));
}

TEST_F(Training, CudaGraphsChangeNoResult) {
  if (!at::hasCUDA()) GTEST_SKIP() << "needs a GPU";
  enable_all_random_operations();
  const at::Tensor graphed_weight = read_sample_weight(train_run("replayed"));
  setenv("CXRSEV_CUDA_GRAPHS", "0", /*replace=*/1);
  EXPECT_TRUE(read_sample_weight(train_run("direct")).equal(graphed_weight));
  unsetenv("CXRSEV_CUDA_GRAPHS");
}

TEST_F(Training, GradientAccumulationMatchesLargeBatch) {
  config.train = {
      .epochs = 1, .optimizer = OptimizerKind::sgd, .lr = 0.1, .select_by = "loss", .precision = Precision::fp32};
  const at::Tensor large_batch_weight = read_sample_weight(train_run("large_batch"));
  config.train.batch_size = 2;
  EXPECT_GT(compute_max_abs_diff(read_sample_weight(train_run("small_batch")), large_batch_weight), 1e-3);
  config.train.accumulation = 4;
  EXPECT_LT(compute_max_abs_diff(read_sample_weight(train_run("accumulated")), large_batch_weight), 1e-6);
}

TEST_F(Training, StopsEarlyAndKeepsTheBestEpoch) {
  config.train.select_by = "accuracy";
  config.train.epochs = 50;
  config.train.patience = 3;
  const RunDirectory run = train_run("run");
  const int best_epoch = run.read_history().find_best_epoch("accuracy");
  EXPECT_EQ(run.read_history().epoch_count(), best_epoch + 3);

  std::vector<Pixels> images;
  for (size_t i = 44; i < 60; ++i) images.push_back(generate_test_image(i, 18));
  Predictor predictor(run, "auto");
  predictor.predict_batch({images});
  const auto predicted_probabilities =
      read_probability_column(predictor.build_predictions_table(data.val.rows), "p_bright");
  const auto stored_probabilities = read_probability_column(read_csv(run.predictions_file(), {"id"}), "p_bright");
  EXPECT_THAT(predicted_probabilities, testing::Pointwise(testing::DoubleNear(2e-3), stored_probabilities));
  double loss = 0;
  for (size_t i = 0; i < 16; ++i)
    loss -= std::log(i % 2 == 1 ? stored_probabilities[i] : 1 - stored_probabilities[i]) / 16;
  EXPECT_NEAR(loss, run.read_history().get_column_values("val_loss")[best_epoch - 1], 1e-6);
}

TEST_F(Training, DivergenceThrowsWithoutSavingWeights) {
  config.train.lr = 1e30;
  EXPECT_THAT(capture_error_message<DivergenceError>([&] { train_run("run"); }), HasSubstr("not finite"));
  EXPECT_FALSE(fs::exists(temp_directory / "run/model.safetensors"));
  EXPECT_FALSE(fs::exists(temp_directory / "run/resume.safetensors"));
}

TEST_F(Training, StopSignalSavesMidEpochCheckpointThatResumesBitExactly) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  config.model.head.dropout = 0.2;
  // The death test's child process reruns this test with its own temporary directory, so the run's path is passed in
  // the environment.
  setenv("CXRSEV_TEST_RUN", (temp_directory / "stopped").c_str(), /*replace=*/0);
  const std::string stopped_run_path = get_environment_variable("CXRSEV_TEST_RUN").value_or("");
  const auto train_one_step = [&] {
    install_signal_handlers();
    std::raise(SIGTERM);
    std::raise(SIGTERM);  // as Slurm does on preemption
    try {
      train_run(stopped_run_path);
    } catch (const Interrupted&) {
      fs::remove_all(temp_directory.path());
      std::_Exit(0);
    }
  };
  EXPECT_EXIT(train_one_step(), testing::ExitedWithCode(0), "saved at epoch 1, step 1");
  EXPECT_TRUE(read_file_contents(train_run(stopped_run_path).weights_file()) ==
              read_file_contents(train_run("uninterrupted").weights_file()));
}

TEST(Device, RejectsInvalidOrUnavailableName) {
  EXPECT_THAT(capture_error_message([] { check_device("gpu"); }), HasSubstr("auto, cpu, cuda or cuda:N"));
  EXPECT_THAT(capture_error_message([] { check_device("cuda:99"); }), HasSubstr("--device cuda:99"));
  EXPECT_EQ(init_device("auto", Precision::fp32).device, get_test_device());
}

TEST(Device, OutOfMemoryErrorSuggestsAccumulation) {
  const auto allocate = [] {
    try {
      at::empty({int64_t{1} << 50}, get_test_device());
    } catch (const c10::Error& error) {
      rethrow_torch_error(error);
    }
  };
  EXPECT_THAT(capture_error_message<Failure>(allocate),
              AllOf(HasSubstr("out of memory"), HasSubstr("train.accumulation")));
}

}  // namespace
}  // namespace cxrsev
