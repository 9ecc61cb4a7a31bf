// Defines the interface between the application and each command, and the registry of commands.
#pragma once

#include <fmt/format.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <string>

#include "cli/flags.hpp"
#include "cxrsev/commands/common.hpp"
#include "cxrsev/core/json.hpp"

namespace cxrsev {

struct CommandContext {
  Runtime runtime;
  CommandParser parse_step;  // for the commands that run a study
};

struct CommandResult {
  Json json;                          // printed with --json
  std::string text;                   // printed otherwise
  bool is_complete = true;            // if false, a study does not cache the result, so the step always reruns
  std::string input_error_message;    // if set, the result is printed and the exit code is 2
  std::string check_failure_message;  // if set, the result is printed and the exit code is 3
};

struct CommandHelp {
  std::string name;
  std::string summary;
  std::string example;         // the arguments after the command's name
  std::string reference_text;  // printed between the flags and the example
};

// Binds flags to a command's options, and formats its result.
//
// The application calls declare_flags() and parses the arguments into the bound members. It then passes list_outputs()
// to an OutputGuard, and calls run() once while that guard is active.
class Command {
 public:
  virtual ~Command() = default;
  virtual CommandHelp get_help() const = 0;
  // Returns true if the ranks under mpirun or srun cooperate. Otherwise, each rank runs the command independently.
  virtual bool is_distributed() const { return false; }
  // Returns the parsed arguments of a command that trains, so that a study can resolve its weights in advance.
  virtual std::optional<TrainingCommand> get_training_command() const { return std::nullopt; }
  virtual void declare_flags(FlagSet& flags) = 0;
  // Returns every file and directory that the parsed arguments make the command write. The OutputGuard rejects any
  // other write.
  virtual std::vector<OutputSpec> list_outputs() const = 0;
  virtual CommandResult run(const CommandContext& context) = 0;
};

// The sections of `cxrsev --help`, in the order in which they are printed.
enum class CommandGroup { rsna_pipeline, data, models, evaluation, studies };

struct CommandEntry {
  CommandGroup group;
  int sort_key;  // orders the commands of a group; ties are broken by name
  std::unique_ptr<Command> (*create)();
};

void register_command(const CommandEntry& entry);
// Returns the registered commands in the order of `cxrsev --help`.
std::vector<CommandEntry> list_commands();
std::string get_group_heading(CommandGroup group);

// Registers `CommandType` during static initialization. Each file in commands/ defines one at namespace scope.
template <class CommandType>
struct CommandRegistration {
  CommandRegistration(CommandGroup group, int sort_key) noexcept {
    register_command({group, sort_key, []() -> std::unique_ptr<Command> { return std::make_unique<CommandType>(); }});
  }
};

}  // namespace cxrsev
