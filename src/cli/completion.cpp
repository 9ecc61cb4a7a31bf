#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "program_info.hpp"

namespace cxrsev {
namespace {

// Returns the space-separated choices of `option`, parsed from its CLI11 type name, which contains "{a,b}".
std::string format_option_choices(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t brace_index = type.find('{');
  if (brace_index != std::string::npos)
    return join(split_text(type.substr(brace_index + 1, type.size() - brace_index - 2), ','), " ");
  return option.check_lname("device") ? "auto cpu cuda" : "";
}

std::vector<const CLI::Option*> list_long_options(const CLI::App& command) {
  return command.get_options([](const CLI::Option* option) { return !option->get_lnames().empty(); });
}

std::vector<const CLI::App*> list_app_and_subcommands(const CLI::App& app) {
  std::vector<const CLI::App*> commands = app.get_subcommands({});
  commands.insert(commands.begin(), &app);
  return commands;
}

std::string generate_bash_completion(const CLI::App& app) {
  Strings names;
  std::string cases;
  for (const CLI::App* command : list_app_and_subcommands(app)) {
    const std::string name = command == &app ? "" : command->get_name();
    if (!name.empty()) names.push_back(name);
    Strings flags;
    for (const CLI::Option* option : list_long_options(*command)) {
      flags.push_back("--" + option->get_lnames().front());
      if (const std::string choices = format_option_choices(*option); !choices.empty())
        cases += fmt::format("    '{} {}') candidates='{}' ;;\n", name, flags.back(), choices);
    }
    cases += fmt::format("    '{} flags') candidates='{}' ;;\n", name, join(flags, " "));
  }
  return fmt::format(R"sh(_cxrsev() {{
  local commands='{}' command='' candidates='' current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}} i
  for ((i = COMP_CWORD - 1; i > 0; i--)); do
    [[ " $commands " == *" ${{COMP_WORDS[i]}} "* ]] && command=${{COMP_WORDS[i]}}
  done
  [[ -z $command ]] && candidates=$commands
  [[ $current == -* ]] && previous=flags
  case "$command $previous" in
{}  esac
  COMPREPLY=($(compgen -W "$candidates" -- "$current"))
}}
complete -o default -F _cxrsev cxrsev
)sh",
                     join(names, " "), cases);
}

std::string quote_fish_string(const std::string& text) {
  std::string quoted_text = "'";
  for (const char c : text) quoted_text += c == '\'' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return quoted_text + "'";
}

std::string generate_fish_completion(const CLI::App& app) {
  std::string script;
  const auto add_completion = [&](const std::string& condition, const std::string& arguments, const std::string& help) {
    script += fmt::format("complete -c cxrsev -n '{}' {} -d {}\n", condition, arguments, quote_fish_string(help));
  };
  for (const CLI::App* command : list_app_and_subcommands(app)) {
    const std::string top_level_condition = "__fish_use_subcommand";
    if (command != &app)
      add_completion(top_level_condition, "-f -a " + command->get_name(), command->get_description());
    for (const CLI::Option* option : list_long_options(*command)) {
      std::string arguments =
          "-l " + option->get_lnames().front() + (option->get_items_expected_max() > 0 ? " -r" : "");
      if (const std::string choices = format_option_choices(*option); !choices.empty())
        arguments += " -f -a " + quote_fish_string(choices);
      add_completion(command == &app ? top_level_condition : "__fish_seen_subcommand_from " + command->get_name(),
                     arguments, option->get_description());
    }
  }
  return script;
}

}  // namespace

std::string generate_completion_script(const CLI::App& app, const std::string& shell) {
  if (shell == "fish") return generate_fish_completion(app);
  return (shell == "zsh" ? "autoload -U bashcompinit && bashcompinit\n" : "") + generate_bash_completion(app);
}

}  // namespace cxrsev
