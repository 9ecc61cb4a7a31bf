// Reports progress and the estimated remaining time: as a bar on a terminal, and otherwise as a log line every 30 s.
#pragma once

#include <chrono>
#include <mutex>
#include <string>

namespace cxrsev {

class Stopwatch {
 public:
  double get_elapsed_seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_time_ = std::chrono::steady_clock::now();
};

// Returns text such as "42s", "3m07s" or "2h05m".
std::string format_duration(double seconds);

class ProgressBar {
 public:
  // `initial_count` items were completed before a resume, and are excluded from the rate estimate.
  ProgressBar(std::string description, size_t total_count, size_t initial_count = 0);
  ~ProgressBar() { erase_bar(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // This method is thread-safe.
  void advance(size_t count = 1);
  double estimate_remaining_seconds() const;

  static void erase_bar();

 private:
  std::string description_;
  size_t total_count_;
  size_t initial_count_;
  size_t completed_count_;
  Stopwatch stopwatch_;
  double last_render_seconds_ = 0;
  std::mutex mutex_;
};

}  // namespace cxrsev
