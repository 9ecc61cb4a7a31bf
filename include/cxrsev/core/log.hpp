// Writes log messages to stderr.
#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>

namespace cxrsev {

enum class LogLevel { info, warning };

void log_message(LogLevel level, const std::string& message);
// Suppresses all messages. Ranks other than 0 use this to avoid duplicate output.
void set_log_muted(bool muted);

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_message(LogLevel::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_message(LogLevel::warning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace cxrsev
