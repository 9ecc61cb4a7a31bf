#include "cxrsev/core/interrupt.hpp"

#include <atomic>
#include <csignal>

namespace cxrsev {
namespace {

std::atomic<int> received_signal = 0;

}  // namespace

void install_signal_handlers() {
  struct sigaction action = {};
  action.sa_handler = [](int signal) { received_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  // Slurm sends SIGTERM more than once on preemption, so only a second SIGINT exits at once.
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  // With SIGXFSZ ignored, a write beyond the file size limit returns an error, as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

void request_stop() {
  int no_signal = 0;
  received_signal.compare_exchange_strong(no_signal, SIGTERM);
}

bool is_stop_requested() { return received_signal != 0; }

void throw_if_stop_requested() {
  if (is_stop_requested()) throw Interrupted{received_signal};
}

}  // namespace cxrsev
