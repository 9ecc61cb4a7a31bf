#include "cxrsev/commands/download.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/experiments/study/study.hpp"

namespace cxrsev {
namespace {

std::vector<WeightsSource> list_weights_to_download(const DownloadOptions& options,
                                                    const CommandParser& parse_command) {
  const Json document = read_json(options.config_or_study_file);
  if (document.contains("steps") || document.contains("variables"))
    return list_study_weights(options.config_or_study_file, options.overrides, parse_command);
  const bool is_sweep = !load_config_without_data(options.config_or_study_file, options.overrides).sweep.grid.empty();
  return list_required_weights(
      {.config_file = options.config_or_study_file, .overrides = options.overrides, .is_sweep = is_sweep});
}

}  // namespace

std::vector<DownloadedWeights> run_download(const DownloadOptions& options, const CommandParser& parse_command) {
  std::vector<WeightsSource> sources = list_weights_to_download(options, parse_command);
  std::erase_if(sources, [](const WeightsSource& source) { return source.kind != WeightsSource::Kind::hub; });
  std::vector<DownloadedWeights> downloads;
  for (const auto& [source, file] : resolve_weights(sources))
    downloads.push_back({.hub_id = source.location, .file = file, .size_bytes = fs::file_size(file)});
  return downloads;
}

}  // namespace cxrsev
