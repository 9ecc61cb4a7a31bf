#include "cxrsev/experiments/study/study.hpp"

#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/io/file_access_tracker.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/version.hpp"

namespace cxrsev {
namespace {

// Hashes `arguments`, and the size and modification time of each of `files`.
std::string compute_step_fingerprint(const Strings& arguments, const Strings& files) {
  Digest digest = hash_bytes(join(arguments, "\n"));
  for (const std::string& file : files) {
    std::error_code ignored_error;
    const auto modification_time = fs::last_write_time(file, ignored_error).time_since_epoch().count();
    digest = extend_hash(digest, fmt::format("{} {} {}", file, fs::file_size(file, ignored_error), modification_time));
  }
  return digest.to_hex();
}

// Reads a study, which may extend a base study with other variable defaults. The base must be in the same directory, so
// that ${study} is unambiguous.
Json read_study(const fs::path& file) {
  Json document = read_json(file);
  if (!document.contains("extends")) return document;
  check_json_keys(document, {"extends", "variables"}, file.string());
  const fs::path base_file = format_json_unquoted(document["extends"]);
  if (base_file.has_parent_path())
    throw InputError("{}: extends must name a study in the same directory, but got '{}'", file.string(),
                     base_file.string());
  Json study = read_json(file.parent_path() / base_file);
  check_json_keys(study, {"variables", "steps"}, (file.parent_path() / base_file).string());
  const Json defaults = document.value("variables", Json::object());
  if (!defaults.is_object()) throw InputError("{}: 'variables' must be an object of names and values", file.string());
  for (const auto& [name, value] : defaults.items()) {
    if (!study["variables"].contains(name))
      throw InputError("{}: {} has no variable '{}'", file.string(), base_file.string(), name);
    study["variables"][name] = value;
  }
  return study;
}

// A stamp file records the fingerprint and the result of a completed step.
fs::path get_stamp_file(const fs::path& output_directory, const StudyStep& step) {
  return output_directory / ".steps" / (step.name + ".json");
}

std::optional<StepResult> read_cached_step_result(const fs::path& output_directory, const StudyStep& step,
                                                  bool accepts_other_version) {
  try {
    const Json stamp = read_json(get_stamp_file(output_directory, step));
    if (!accepts_other_version && stamp.value("cxrsev", "") != get_program_version()) return std::nullopt;
    if (stamp.at("fingerprint") != compute_step_fingerprint(step.arguments, stamp.at("files"))) return std::nullopt;
    return StepResult{.json = stamp.at("json"), .text = stamp.at("text")};
  } catch (const std::exception&) {
    return std::nullopt;  // a missing or corrupt stamp makes the step run again
  }
}

bool is_training_step(const StepReport& report) { return contains({"train", "nas"}, report.step.arguments[0]); }

// Returns true if the step's output may be training data: a manifest, images, masks or embeddings.
bool is_data_step(const StepReport& report) {
  static const Strings commands{"annotate-extent", "stratify", "index", "sample", "split",
                                "export",          "augment",  "embed", "predict"};
  return contains(commands, report.step.arguments[0]);
}

// Prevents a study from modifying the data on which the existing runs in its directory were trained.
class TrainingDataGuard {
 public:
  TrainingDataGuard(fs::path output_directory, const std::vector<StepReport>& reports)
      : output_directory_(std::move(output_directory)), reports_(&reports) {
    const auto is_model_card = [](const fs::path& file) { return file.filename() == "model.json"; };
    if (std::ranges::none_of(list_files(output_directory_), is_model_card)) return;
    for (size_t index = 0; index < reports.size(); ++index) {
      if (is_training_step(reports[index])) training_step_indices_.push_back(index);
    }
  }

  // Returns true if the directory contains runs, and step `index` is a data step that precedes a training step.
  bool is_protected_step(size_t index) const {
    return !training_step_indices_.empty() && index < training_step_indices_.back() && is_data_step((*reports_)[index]);
  }

  // Returns why step `index` must not modify `file`, or an empty string if it may. All outputs are protected before the
  // first training step. After it, only the files that a training step has read are protected.
  std::string find_protection_reason(size_t index, const fs::path& file) {
    std::call_once(read_stamps_flag_, [this] { read_training_inputs(); });
    if (index > training_step_indices_.front() && !training_inputs_.contains(file)) return "";
    return "the runs in this directory were trained from it. Choose another --out, or remove the file if the data has "
           "only been moved";
  }

 private:
  void read_training_inputs() {
    for (const size_t index : training_step_indices_) {
      const fs::path file = get_stamp_file(output_directory_, (*reports_)[index].step);
      if (!fs::exists(file)) continue;
      for (const Json& input : read_json(file).value("files", Json::array()))
        training_inputs_.insert(fs::path(format_json_unquoted(input)).lexically_normal());
    }
  }

  fs::path output_directory_;
  const std::vector<StepReport>* reports_;
  std::vector<size_t> training_step_indices_;  // empty if the directory holds no run
  std::once_flag read_stamps_flag_;
  std::set<fs::path> training_inputs_;
};

fs::path get_step_result_file(const fs::path& output_directory, const StudyStep& step) {
  return output_directory / "results" / (step.name + ".json");
}

// Without a stamp directory, no study has run in `output_directory`, so existing result files belong to the user.
void check_step_result_files(const fs::path& output_directory, const std::vector<StepReport>& reports) {
  for (const StepReport& report : reports) {
    if (!fs::exists(get_stamp_file(output_directory, report.step).parent_path()) &&
        fs::exists(get_step_result_file(output_directory, report.step)))
      OutputGuard::require_force(get_step_result_file(output_directory, report.step), "no study wrote it");
  }
}

StepResult execute_study_step(const fs::path& output_directory, const StudyStep& step, const ParsedCommand& command,
                              ReplaceOptions options) {
  const fs::path result_file = get_step_result_file(output_directory, step);
  options.is_first_attempt = !fs::exists(result_file);
  StepResult result;
  Strings files;
  {
    const FileAccessTracker access_tracker;
    result = command.run(options);
    files.assign(access_tracker.paths().begin(), access_tracker.paths().end());
  }
  fs::create_directories(get_stamp_file(output_directory, step).parent_path());
  write_file(result_file, result.json + '\n');
  if (result.is_complete) {
    write_json(get_stamp_file(output_directory, step),
               {{"fingerprint", compute_step_fingerprint(step.arguments, files)},
                {"cxrsev", get_program_version()},
                {"json", result.json},
                {"text", result.text},
                {"files", files}});
  } else {
    fs::remove(get_stamp_file(output_directory, step));
  }
  return result;
}

template <class Function>
auto with_step_error_context(const StudyStep& step, std::string_view hint, Function function) {
  try {
    return function();
  } catch (const InputError& error) {
    throw InputError("step '{}': {}{}{}", step.name, error.what(), hint.empty() ? "" : "\n", hint);
  } catch (const Failure& error) {
    throw Failure("step '{}': {}", step.name, error.what());
  }
}

struct ParsedStudy {
  std::vector<StepReport> reports;
  std::vector<ParsedCommand> commands;  // one for each report
  std::vector<TrainingCommand> training_commands;
};

ParsedStudy parse_study(const StudyOptions& options, const CommandParser& parse_command) {
  StudyVariables variables{{"out", resolve_path(options.output_directory).string()},
                           {"study", resolve_parent_directory(options.study_file).string()}};
  if (!options.data_directory.empty()) variables["data"] = resolve_path(options.data_directory).string();
  ParsedStudy study;
  for (const StudyStep& step :
       plan_study(read_study(options.study_file), variables, options.overrides, options.study_file.string())) {
    const ParsedCommand& command =
        study.commands.emplace_back(with_step_error_context(step, "", [&] { return parse_command(step.arguments); }));
    if (command.training_command) study.training_commands.push_back(*command.training_command);
    study.reports.push_back({.step = step, .status = StepStatus::planned, .result = {}});
  }
  return study;
}

}  // namespace

std::vector<WeightsSource> list_study_weights(const fs::path& study_file, const Strings& overrides,
                                              const CommandParser& parse_command) {
  // No file can exist under /dev/null, so every run is treated as not started.
  const StudyOptions options{.study_file = study_file,
                             .data_directory = "/dev/null/data",
                             .overrides = overrides,
                             .output_directory = "/dev/null/out"};
  return list_required_weights(parse_study(options, parse_command).training_commands, options.output_directory);
}

std::vector<StepReport> execute_study(const StudyOptions& options, const CommandParser& parse_command) {
  if (!options.data_directory.empty() && !fs::is_directory(options.data_directory))
    throw InputError("--data {} is not a directory", options.data_directory.string());
  // The arguments of all steps are validated before the first step starts.
  ParsedStudy study = parse_study(options, parse_command);
  std::vector<StepReport>& reports = study.reports;
  if (options.dry_run) return reports;

  check_step_result_files(options.output_directory, reports);
  TrainingDataGuard data_guard(options.output_directory, reports);
  bool weights_resolved = false;
  for (size_t i = 0; i < reports.size(); ++i) {
    throw_if_stop_requested();
    StepReport& report = reports[i];
    const StudyStep& step = report.step;
    // After an upgrade every step runs again, except those that wrote the training data of existing runs.
    const bool is_protected = data_guard.is_protected_step(i);
    const auto cached_result =
        read_cached_step_result(options.output_directory, step, /*accepts_other_version=*/is_protected);
    ReplaceOptions replace_options;
    if (is_protected)
      replace_options.find_reason_to_keep = [&](const fs::path& file) {
        return data_guard.find_protection_reason(i, file);
      };
    // Weights are resolved just before the first training step, so that errors in the data set are reported before any
    // download.
    if (!cached_result && study.commands[i].training_command && !std::exchange(weights_resolved, true))
      resolve_weights(list_required_weights(study.training_commands, options.output_directory));
    log_info("step {} of {}: {}{}", i + 1, reports.size(), step.name, cached_result ? " (unchanged)" : "");
    report.status = cached_result ? StepStatus::unchanged : StepStatus::ran;
    report.result =
        cached_result ? *cached_result : with_step_error_context(step, is_protected ? "" : step.error_hint, [&] {
          return execute_study_step(options.output_directory, step, study.commands[i], replace_options);
        });
  }
  return reports;
}

}  // namespace cxrsev
