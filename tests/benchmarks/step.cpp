// Times training steps through run_training_job(), on generated images.
// Usage: step_benchmark [MODEL [SIZE [BATCH [STEPS [TRIALS [DETERMINISTIC]]]]]]
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cxrsev/core/parallel.hpp"
#include "support/generated_data.hpp"

namespace cxrsev {
namespace {

void run_benchmark(const Strings& arguments, const fs::path& output_directory) {
  const auto get_argument = [&](size_t i, const char* default_value) {
    return i < arguments.size() ? arguments[i] : default_value;
  };
  Config config;
  config.model.name = get_argument(0, "vit_b_16");
  config.data = {.manifest = "generated", .image_size = std::stoi(get_argument(1, "512")), .resize_factor = 1.1};
  config.train.batch_size = std::stoi(get_argument(2, "8"));
  config.train.epochs = 4;
  config.train.deterministic = get_argument(5, "true") == "true";
  config.train.select_by = "loss";
  const size_t step_count = std::stoul(get_argument(3, "2"));

  const int trial_count = std::stoi(get_argument(4, "1"));
  const TrainingData data = generate_classification_data(output_directory, config.data.get_resized_size(),
                                                         step_count * config.train.batch_size, 1);
  run_parallel_jobs(trial_count, trial_count, [&](size_t i) {
    run_training_job({.config = config, .run = {output_directory / std::to_string(i)}}, data);
  });
  const RunDirectory run{output_directory / "0"};

  // The first epoch is a warm-up, and the median of the others is reported. Each epoch validates one image, which
  // synchronizes the device.
  std::vector<double> epoch_seconds = run.read_history().get_column_values("seconds");
  std::sort(epoch_seconds.begin() + 1, epoch_seconds.end());
  const double seconds_per_step = epoch_seconds[2] / static_cast<double>(step_count * trial_count);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("{} at {} px, batch {} ({}): {:.5f} s/step, {:.2f} images/s, {} MB of host memory\n", config.model.name,
             config.data.image_size, config.train.batch_size,
             format_json_unquoted(read_json(run.summary_file())["compute"]), seconds_per_step,
             config.train.batch_size / seconds_per_step, usage.ru_maxrss / 1024);
}

}  // namespace
}  // namespace cxrsev

int main(int argc, char** argv) try {
  const auto output_directory = cxrsev::fs::temp_directory_path() / fmt::format("cxrsev-benchmark-{}", getpid());
  cxrsev::run_benchmark({argv + 1, argv + argc}, output_directory);
  cxrsev::fs::remove_all(output_directory);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
