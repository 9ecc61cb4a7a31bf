#include "cxrsev/core/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>

#include "cxrsev/core/progress.hpp"

namespace cxrsev {

namespace {

std::atomic<bool> is_log_muted = false;

}  // namespace

void set_log_muted(bool muted) { is_log_muted = muted; }

void log_message(LogLevel level, const std::string& message) {
  if (is_log_muted) return;
  static spdlog::logger logger = [] {
    spdlog::logger stderr_logger("cxrsev", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    stderr_logger.set_pattern("%T %v");
    return stderr_logger;
  }();
  ProgressBar::erase_bar();
  logger.info("{}{}", level == LogLevel::warning ? "warning: " : "", message);
}

}  // namespace cxrsev
