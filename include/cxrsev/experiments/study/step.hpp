// Defines the interface through which a study parses and runs its steps. The cli module implements it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

// The arguments of a `train` or `nas` command.
struct TrainingCommand {
  fs::path config_file;
  Strings overrides;
  fs::path output_directory;  // if empty, every run is treated as not started
  bool is_sweep = false;
};

// A command's result, serialized as JSON and as text.
struct StepResult {
  std::string json;
  std::string text;
  bool is_complete = true;  // if false, the result is not cached, so the step always reruns
};

struct ParsedCommand {
  std::function<StepResult(ReplaceOptions)> run;
  std::optional<TrainingCommand> training_command;  // set if the command trains
};

// Parses a command line without running it. Throws an InputError if `arguments` are invalid.
using CommandParser = std::function<ParsedCommand(const Strings& arguments)>;

}  // namespace cxrsev
