#include "cxrsev/cli/application.hpp"

#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/command.hpp"
#include "cxrsev/commands/cache.hpp"
#include "cxrsev/commands/distributed_session.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/formats/artifacts/cache_directory.hpp"
#include "program_info.hpp"

namespace cxrsev {
namespace {

// The flags that every command accepts, before or after its name. A study's steps inherit the study's values.
struct CommonOptions {
  bool print_json = false;
  bool force = false;
  Runtime runtime;

  void declare_flags(FlagSet flags) {
    flags.add("--json", print_json, "Print the result as one JSON object");
    flags.add("--force", force,
              "Overwrite an unrecognized file at the output path, but never an input or a model's file");
    flags.add("--threads", runtime.thread_count, "CPU threads [OMP_NUM_THREADS, else all]").set_range(1, 4096);
    flags.add("--device", runtime.device, "The device for training and inference").set_placeholder("auto|cpu|cuda[:N]");
    flags.add("--cache", runtime.cache_directory,
              "The cache directory for decoded images and features [CXRSEV_CACHE, else ~/.cache/cxrsev/packs]");
  }
};

struct CommandInvocation {
  CommonOptions common_options;
  std::shared_ptr<Command> command;  // null for --help, --version and similar flags, which only set `output_text`
  std::string output_text;
  Paths input_paths;
};

[[noreturn]] void throw_usage_error(const CLI::App& app, const CLI::ParseError& error, const Strings& command_names) {
  const bool has_command = !app.get_subcommands().empty();
  const CLI::App& scope = has_command ? *app.get_subcommands().front() : app;
  const std::string help_hint = fmt::format("See cxrsev {}--help", has_command ? scope.get_name() + " " : "");
  // A misspelled argument is reported first, since it usually causes the missing-flag error too.
  const Strings unknown_arguments = app.remaining(/*recurse=*/true);
  if (unknown_arguments.empty()) throw InputError("{}\n{}", error.what(), help_hint);
  const std::string argument = unknown_arguments.front().substr(0, unknown_arguments.front().find('='));
  Strings known_names = has_command ? Strings() : command_names;
  for (const CLI::Option* option : scope.get_options()) known_names.push_back(option->get_name());
  const char* argument_kind = has_command ? "argument" : "command";
  throw InputError("unknown {} '{}'{}\n{}", argument.starts_with('-') ? "flag" : argument_kind, argument,
                   format_suggestion(argument, known_names), help_hint);
}

CommandInvocation parse_command_line(const Strings& arguments, const CommonOptions& inherited_options) {
  CommandInvocation invocation{.common_options = inherited_options, .command = nullptr, .output_text = ""};
  CLI::App app(
      "Train and evaluate severity models on chest radiographs.\n"
      "A research tool, not a medical device.",
      "cxrsev");
  app.set_version_flag("--version", format_version_info,
                       "Print the versions of cxrsev and its libraries, and the available devices");
  const auto print_completion = [&app](const std::string& shell) {
    throw CLI::CallForVersion(generate_completion_script(app, shell), 0);
  };
  app.add_option_function<std::string>("--completion", print_completion, "Print the completion script for a shell")
      ->type_name("CHOICE")
      ->check(CLI::IsMember({"bash", "zsh", "fish"}))
      ->trigger_on_parse();
  const auto print_reference = [&app](const std::string& page) {
    throw CLI::CallForVersion(page == "config" ? generate_config_reference() : generate_command_reference(app), 0);
  };
  app.add_option_function<std::string>("--reference", print_reference, "Print a page of the manual as Markdown")
      ->type_name("CHOICE")
      ->check(CLI::IsMember({"commands", "config"}))
      ->trigger_on_parse();
  app.require_subcommand(1);
  app.get_formatter()->enable_footer_formatting(false);
  app.footer("Example:\n  cxrsev demo");
  invocation.common_options.declare_flags(FlagSet(app, invocation.input_paths));

  Strings command_names;
  for (const CommandEntry& entry : list_commands()) {
    const std::shared_ptr<Command> command = entry.create();
    const CommandHelp help = command->get_help();
    command_names.push_back(help.name);
    CLI::App& subcommand = *app.add_subcommand(help.name, help.summary);
    subcommand.group(get_group_heading(entry.group));
    subcommand.footer(fmt::format("{}Example:\n  cxrsev {} {}", help.reference_text, help.name, help.example));
    subcommand.callback([&invocation, command] { invocation.command = command; });
    FlagSet flags(subcommand, invocation.input_paths);
    command->declare_flags(flags);
    invocation.common_options.declare_flags(flags);
  }
  try {
    app.parse(Strings(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    invocation.output_text = app.help();
  } catch (const CLI::CallForVersion& request) {
    invocation.output_text = request.what();
  } catch (const CLI::ParseError& error) {
    throw_usage_error(app, error, command_names);
  }
  return invocation;
}

void throw_if_command_failed(const CommandResult& result) {
  if (!result.input_error_message.empty()) throw InputError("{}", result.input_error_message);
  if (!result.check_failure_message.empty()) throw CheckFailure(result.check_failure_message);
}

ParsedCommand parse_step_command(const CommonOptions& inherited_options, const Strings& arguments);

CommandResult run_command_guarded(const CommandInvocation& invocation, ReplaceOptions options) {
  const CommonOptions& common_options = invocation.common_options;
  get_cache_limit_bytes();  // validates the limit before the command runs
  set_thread_count(common_options.runtime.thread_count);
  options.force = common_options.force;
  OutputGuard guard(invocation.command->list_outputs(), invocation.input_paths, std::move(options));
  CommandResult result = invocation.command->run(
      {.runtime = common_options.runtime, .parse_step = std::bind_front(parse_step_command, common_options)});
  guard.remove_stale_files();
  enforce_cache_limit(common_options.runtime);
  return result;
}

ParsedCommand parse_step_command(const CommonOptions& inherited_options, const Strings& arguments) {
  const CommandInvocation step = parse_command_line(arguments, inherited_options);
  if (!step.command || contains({"run", "demo"}, step.command->get_help().name)) {
    throw InputError("'{}' cannot be a step of a study", join(arguments, " "));
  }
  const auto run = [step](ReplaceOptions options) {
    const CommandResult result = run_command_guarded(step, std::move(options));
    throw_if_command_failed(result);
    return StepResult{.json = format_json(result.json, 2), .text = result.text, .is_complete = result.is_complete};
  };
  return {.run = run, .training_command = step.command->get_training_command()};
}

void run_and_print_command(const Strings& arguments, DistributedSession& session) {
  CommandInvocation invocation = parse_command_line(arguments, {});
  auto& [common_options, command, text, input_paths] = invocation;
  if (command && command->is_distributed()) session.initialize(arguments);
  if (session.is_worker()) {
    session.run_worker();
    return;
  }
  common_options.runtime.coordinator = session.coordinator();
  const CommandResult result = command ? run_command_guarded(invocation, {}) : CommandResult{.json = {}, .text = text};
  fmt::print("{}", command && common_options.print_json ? format_json(result.json) + '\n' : result.text);
  if (std::fflush(stdout) != 0) throw Failure("cannot write the result to standard output");
  throw_if_command_failed(result);
}

int print_fatal_error(const char* message, int exit_code) {
  std::fprintf(stderr, "cxrsev: %s\n", message);
  return exit_code;
}

int run_and_get_exit_code(const std::function<void()>& function) {
  try {
    function();
    return 0;
  } catch (const InputError& error) {
    return print_fatal_error(error.what(), 2);
  } catch (const CheckFailure& error) {
    return print_fatal_error(error.what(), 3);
  } catch (const Interrupted& interrupted) {
    return print_fatal_error("interrupted; train, nas, run, demo and embed resume when they are run again",
                             128 + interrupted.signal_number);
  } catch (const std::bad_alloc&) {
    return print_fatal_error("out of memory", 1);
  } catch (const std::exception& error) {
    return print_fatal_error(error.what(), 1);
  }
}

}  // namespace

int run_application(const Strings& arguments) {
  install_signal_handlers();
  DistributedSession session;
  const int exit_code = run_and_get_exit_code([&] { run_and_print_command(arguments, session); });
  session.finalize(exit_code);
  return exit_code;
}

}  // namespace cxrsev
