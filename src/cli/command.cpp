#include "cli/command.hpp"

#include <algorithm>
#include <array>
#include <tuple>

namespace cxrsev {
namespace {

// A function-local static is initialized on first use, so the order of static initialization does not matter.
std::vector<CommandEntry>& get_command_registry() {
  static std::vector<CommandEntry> registry;
  return registry;
}

}  // namespace

void register_command(const CommandEntry& entry) { get_command_registry().push_back(entry); }

std::vector<CommandEntry> list_commands() {
  std::vector<CommandEntry> entries = get_command_registry();
  std::ranges::sort(entries, [](const CommandEntry& left, const CommandEntry& right) {
    if (left.group == right.group && left.sort_key == right.sort_key)
      return left.create()->get_help().name < right.create()->get_help().name;
    return std::tie(left.group, left.sort_key) < std::tie(right.group, right.sort_key);
  });
  return entries;
}

std::string get_group_heading(CommandGroup group) {
  constexpr std::array headings{"RSNA PIPELINE", "DATA", "MODELS", "EVALUATION AND REPORTING", "STUDIES"};
  return headings.at(static_cast<size_t>(group));
}

}  // namespace cxrsev
