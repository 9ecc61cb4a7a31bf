#include "cxrsev/experiments/weights.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/experiments/sweep/sweep.hpp"
#include "cxrsev/formats/artifacts/sweep_directory.hpp"
#include "cxrsev/hub/hub.hpp"
#include "cxrsev/models/registry.hpp"

namespace cxrsev {
namespace {

using WeightsKind = WeightsSource::Kind;

bool is_inside_any_directory(const fs::path& path, const Paths& directories) {
  return std::ranges::any_of(directories, [&](const fs::path& directory) {
    return !directory.empty() && *resolve_path(path).lexically_relative(resolve_path(directory)).begin() != "..";
  });
}

struct PlannedRun {
  ModelConfig model;
  fs::path command_directory;  // the --out directory of the command that trains this run
  bool is_started = false;
};

std::vector<PlannedRun> plan_command_runs(const TrainingCommand& command) {
  const Config config = load_config_without_data(command.config_file, command.overrides);
  check_task_option_values(config);
  const fs::path& directory = command.output_directory;
  const auto plan_run = [&](const ModelConfig& model, const RunDirectory& run) {
    return PlannedRun{model, directory, !directory.empty() && run.is_started()};
  };
  if (!command.is_sweep) return {plan_run(config.model, {directory})};
  std::vector<PlannedRun> runs;
  for (const Trial& trial : plan_sweep(config).trials)
    runs.push_back(plan_run(trial.config.model, SweepDirectory{directory}.get_trial_directory(trial.number)));
  return runs;
}

// Plans the runs of a command whose config file an earlier step will write. Applies `command.overrides` to each of
// `runs` whose `command_directory` contains that file. If none does, as for an ensemble member's config, applies them
// to all `runs`.
std::vector<PlannedRun> plan_derived_runs(const TrainingCommand& command, std::vector<PlannedRun> runs) {
  const auto is_unrelated = [&](const PlannedRun& run) {
    return !is_inside_any_directory(command.config_file, {run.command_directory});
  };
  if (!std::ranges::all_of(runs, is_unrelated)) std::erase_if(runs, is_unrelated);
  std::map<std::string, PlannedRun> distinct_runs;
  for (const PlannedRun& run : runs) {
    Config config{.model = run.model};
    for (const std::string& assignment : command.overrides) {
      const size_t separator_index = assignment.find('=');
      const std::string key = assignment.substr(0, separator_index);
      if (separator_index != std::string::npos && contains({"model.name", "model.weights", "model.encoder"}, key))
        set_config_option(config, key, assignment.substr(separator_index + 1), resolve_path("."), "--set");
    }
    distinct_runs.try_emplace(format_json(config_to_json(config, "/")["model"]),
                              PlannedRun{config.model, command.output_directory});
  }
  runs.clear();
  for (const auto& [key, run] : distinct_runs) runs.push_back(run);
  return runs;
}

std::vector<WeightsSource> list_unstarted_run_weights(const std::vector<PlannedRun>& runs) {
  std::vector<WeightsSource> sources;
  for (const PlannedRun& run : runs) {
    if (!run.is_started) sources.push_back(get_weights_source(run.model));
  }
  return sources;
}

}  // namespace

WeightsSource get_weights_source(const ModelConfig& model) {
  if (model.weights.kind != WeightsKind::zoo_default) return model.weights;
  return {.kind = WeightsKind::hub,
          .location = get_default_weights(get_model_traits(model.name).is_multimodal ? model.encoder : model.name)};
}

fs::path locate_weights(const WeightsSource& source) {
  if (source.kind == WeightsKind::none) return {};
  if (source.kind == WeightsKind::path) {
    const fs::path path = source.location;
    return fs::is_directory(path) ? path / "model.safetensors" : path;
  }
  try {
    return fetch_hub_weights(source.location, HubSettings::from_environment());
  } catch (const Failure& error) {
    throw Failure("{}\nFor a node without network access, fill the cache first with `cxrsev download`", error.what());
  }
}

std::vector<std::pair<WeightsSource, fs::path>> resolve_weights(const std::vector<WeightsSource>& sources) {
  std::vector<std::pair<WeightsSource, fs::path>> files;
  std::set<std::string> locations;
  ValidationErrors errors;
  for (const WeightsSource& source : sources) {
    if (source.kind == WeightsKind::none || !locations.insert(source.location).second) continue;
    try {
      files.emplace_back(source, InputFile(locate_weights(source)).path());
    } catch (const InputError& error) {
      errors.add("model.weights: {}", error.what());
    }
  }
  errors.throw_if_any();
  return files;
}

Config load_config_without_data(const fs::path& file, Strings overrides) {
  overrides.insert(overrides.begin(), "data.manifest=unused");
  return load_config(file, overrides);
}

std::vector<WeightsSource> list_required_weights(const TrainingCommand& command) {
  return list_unstarted_run_weights(plan_command_runs(command));
}

std::vector<WeightsSource> list_required_weights(const std::vector<TrainingCommand>& commands,
                                                 const fs::path& study_directory) {
  Paths output_directories{study_directory};
  for (const TrainingCommand& command : commands) output_directories.push_back(command.output_directory);

  std::vector<PlannedRun> runs;
  for (const TrainingCommand& command : commands) {
    const bool is_derived =
        !fs::exists(command.config_file) && is_inside_any_directory(command.config_file, output_directories);
    std::ranges::copy(is_derived ? plan_derived_runs(command, runs) : plan_command_runs(command),
                      std::back_inserter(runs));
  }
  std::vector<WeightsSource> sources = list_unstarted_run_weights(runs);
  std::erase_if(sources, [&](const WeightsSource& source) {
    return source.kind == WeightsKind::path && is_inside_any_directory(source.location, output_directories);
  });
  return sources;
}

}  // namespace cxrsev
