// Generates the output of --version, --completion and --reference.
#pragma once

#include "flags.hpp"

namespace cxrsev {

std::string format_version_info();

// Generates the script from the commands and flags declared in `app`. `shell` is "bash", "zsh" or "fish".
std::string generate_completion_script(const CLI::App& app, const std::string& shell);

// These functions return the contents of docs/commands.md and docs/config.md.
std::string generate_command_reference(const CLI::App& app);
std::string generate_config_reference();

}  // namespace cxrsev
