#include <fmt/format.h>

#include "cxrsev/commands/installation.hpp"
#include "program_info.hpp"

namespace cxrsev {

std::string format_version_info() {
  const auto [libraries, devices, data_directory] = get_installation_info();
  std::string text = fmt::format("cxrsev {}\nLibraries:\n", get_program_version());
  for (const auto& [name, version] : libraries) text += fmt::format("  {:<15}{}\n", name, version);
  text += "Devices:\n";
  for (const auto& [name, description] : devices) text += fmt::format("  {:<15}{}\n", name, description);
  return data_directory.empty() ? text : text + fmt::format("Configs and examples: {}\n", data_directory.string());
}

}  // namespace cxrsev
