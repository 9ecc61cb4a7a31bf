// Tests the precision in which a run trains and resumes on the CPU.
#include <nlohmann/json.hpp>

#include "cxrsev/engine/device/device.hpp"
#include "cxrsev/engine/training/training.hpp"
#include "support/backends.hpp"
#include "support/files.hpp"
#include "support/generated_data.hpp"

namespace cxrsev {
namespace {

class CpuPrecision : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_CPU_SUPPORT(ops::Backend::avx2, at::kFloat); }

  RunDirectory train_run(const std::string& name, Precision precision,
                         std::optional<int> pause_after_epochs = {}) const {
    const Config config{.data = {.manifest = "unused.csv", .image_size = 16, .resize_factor = 1.125},
                        .model = {.name = "vit_micro_8"},
                        .train = {.epochs = 6, .lr = 3e-3, .select_by = "loss", .precision = precision}};
    RunDirectory run{temp_directory / name};
    run_training_job({.config = config, .run = run, .device = "cpu", .pause_after_epochs = pause_after_epochs}, data);
    return run;
  }

  static std::string read_compute_description(const RunDirectory& run) {
    return read_json(run.summary_file())["compute"];
  }

  TemporaryDirectory temp_directory;
  TrainingData data = generate_classification_data(temp_directory / "cache", 18, 44, 16);
};

TEST_F(CpuPrecision, AutoSelectsInt16OnlyWithoutAvx512) {
  const bool has_avx512 = get_widest_cpu_backend() == ops::Backend::avx512;
  EXPECT_EQ(init_device("cpu", Precision::automatic).get_precision() == Precision::int16, !has_avx512);
}

TEST_F(CpuPrecision, Int16LearnsAndDiffersFromFp32) {
  const RunDirectory run = train_run("int16", Precision::int16);
  EXPECT_EQ(run.read_history().get_column_values("val_accuracy").back(), 1);
  EXPECT_FALSE(read_file_contents(run.weights_file()) ==
               read_file_contents(train_run("fp32", Precision::fp32).weights_file()));
}

TEST_F(CpuPrecision, AutoResumesInStoredPrecision) {
  for (const auto& [name, precision] : {std::pair{"fp32", Precision::fp32}, {"int16", Precision::int16}}) {
    train_run(name, precision, /*pause_after_epochs=*/2);
    const RunDirectory resumed_run = train_run(name, Precision::automatic);
    EXPECT_THAT(read_compute_description(resumed_run), testing::HasSubstr(name));
    EXPECT_TRUE(read_file_contents(resumed_run.weights_file()) ==
                read_file_contents(train_run(std::string(name) + "-reference", precision).weights_file()));
  }
}

TEST_F(CpuPrecision, CheckpointWithoutPrecisionDoesNotResumeInInt16) {
  const fs::path checkpoint_file = train_run("run", Precision::fp32, /*pause_after_epochs=*/2).checkpoint_file();
  SafetensorsFile checkpoint = read_safetensors(checkpoint_file);
  ASSERT_EQ(checkpoint.metadata.erase("precision") + checkpoint.metadata.erase("device_type"), 2);
  write_safetensors(checkpoint_file, checkpoint.tensors, checkpoint.metadata);
  EXPECT_THAT(read_compute_description(train_run("run", Precision::automatic)),
              testing::Not(testing::HasSubstr("int16")));
}

TEST_F(CpuPrecision, Int16IsRejectedWithoutItsKernels) {
  const AtenFallbackGuard fallback_guard;
  EXPECT_THAT(capture_error_message([] { init_device("cpu", Precision::int16); }),
              testing::HasSubstr("train.precision int16 requires a CPU with AVX2"));
}

}  // namespace
}  // namespace cxrsev
