#include "cxrsev/core/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "cxrsev/core/log.hpp"

namespace cxrsev {
namespace {

bool is_stderr_terminal() {
  static const bool is_terminal = isatty(STDERR_FILENO) != 0;
  return is_terminal;
}

}  // namespace

std::string format_duration(double seconds) {
  const long total_seconds = std::lround(seconds);
  if (total_seconds < 60) return fmt::format("{}s", total_seconds);
  if (total_seconds < 3600) return fmt::format("{}m{:02}s", total_seconds / 60, total_seconds % 60);
  return fmt::format("{}h{:02}m", total_seconds / 3600, total_seconds % 3600 / 60);
}

ProgressBar::ProgressBar(std::string description, size_t total_count, size_t initial_count)
    : description_(std::move(description)),
      total_count_(std::max<size_t>(total_count, 1)),
      initial_count_(initial_count),
      completed_count_(initial_count) {}

void ProgressBar::advance(size_t count) {
  const std::scoped_lock lock(mutex_);
  completed_count_ = std::min(total_count_, completed_count_ + count);
  if (stopwatch_.get_elapsed_seconds() - last_render_seconds_ < (is_stderr_terminal() ? 0.2 : 30)) return;
  last_render_seconds_ = stopwatch_.get_elapsed_seconds();

  const std::string status =
      fmt::format("{}%, {} left", 100 * completed_count_ / total_count_, format_duration(estimate_remaining_seconds()));
  if (is_stderr_terminal()) {
    constexpr size_t bar_width = 30;
    fmt::print(stderr, "\r\033[K{} [{:<{}}] {}", description_,
               std::string(bar_width * completed_count_ / total_count_, '='), bar_width, status);
  } else {
    log_info("{}: {}", description_, status);
  }
}

double ProgressBar::estimate_remaining_seconds() const {
  if (completed_count_ == initial_count_) return 0;
  return stopwatch_.get_elapsed_seconds() * static_cast<double>(total_count_ - completed_count_) /
         static_cast<double>(completed_count_ - initial_count_);
}

void ProgressBar::erase_bar() {
  if (is_stderr_terminal()) std::fputs("\r\033[K", stderr);
}

}  // namespace cxrsev
