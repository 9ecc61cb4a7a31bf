#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cxrsev/commands/installation.hpp"
#include "cxrsev/formats/config/config.hpp"
#include "program_info.hpp"

namespace cxrsev {
namespace {

std::string format_reference_heading(const char* title, const char* name) {
  return fmt::format("# {}\n\n`cxrsev --reference {}` writes this page from the program's own declarations.\n", title,
                     name);
}

std::string format_markdown_row(const Strings& cells) {
  std::string line = "|";
  for (const std::string& cell : cells) line += fmt::format(" {} |", join(split_text(cell, '|'), "\\|"));
  return line + '\n';
}

std::string format_markdown_code(const std::string& text) { return text.empty() ? "" : '`' + text + '`'; }

// Formats the flags of `command`, except those that `parent` also declares.
std::string format_flags_table(const CLI::App& command, const CLI::App* parent) {
  std::string table = "\n| Argument | Default | Meaning |\n|---|---|---|\n";
  for (const CLI::Option* option : command.get_options()) {
    if (parent != nullptr && parent->get_option_no_throw(option->get_name()) != nullptr) continue;
    std::string type = option->get_positional() ? "" : option->get_type_name();
    if (type.starts_with(':')) type.erase(0, 1);
    table += format_markdown_row({format_markdown_code(option->get_name() + (type.empty() ? "" : ' ' + type)),
                                  option->get_required() ? "Required" : format_markdown_code(option->get_default_str()),
                                  option->get_description()});
  }
  return table;
}

}  // namespace

std::string generate_command_reference(const CLI::App& app) {
  std::string page =
      format_reference_heading("Commands", "commands") + "Square brackets in a description give the default.\n";
  std::string group;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (std::exchange(group, command->get_group()) != command->get_group())
      page += fmt::format("\n| {} | |\n|---|---|\n", group);
    page += format_markdown_row({fmt::format("[`{0}`](#{0})", command->get_name()), command->get_description()});
  }
  page +=
      "\nThese flags precede the command name. `--json` and the flags below it may also follow the command name.\n" +
      format_flags_table(app, nullptr);
  for (const CLI::App* command : app.get_subcommands({})) {
    const std::string footer = command->get_footer();
    std::string examples;
    for (const std::string& line : split_text(footer.substr(footer.rfind("\nExample:") + 1), '\n')) {
      if (line.starts_with("  ")) examples += line.substr(2) + '\n';
    }
    page += fmt::format("\n## {}\n\n```sh unrun\n{}```\n{}", command->get_name(), examples,
                        format_flags_table(*command, &app));
  }
  return page;
}

std::string generate_config_reference() {
  std::string page = format_reference_heading("Config keys", "config") +
                     "[Training](training.md#configs) describes how to write a config.\n";
  std::string section;
  for (const auto& [key, default_value, expected_format, help] : list_config_keys()) {
    if (const std::string key_section = split_text(key, '.').front();
        std::exchange(section, key_section) != key_section) {
      page += fmt::format("\n## {}\n\n| Key | Default | Takes | Meaning |\n|---|---|---|---|\n", section);
    }
    page += format_markdown_row({format_markdown_code(key), format_markdown_code(default_value),
                                 key == "model.name" ? "one of " + join(list_architecture_names()) : expected_format,
                                 help});
  }
  return page;
}

}  // namespace cxrsev
