// Turns SIGINT and SIGTERM into a request to stop at the next cancellation point.
#pragma once

namespace cxrsev {

// This is not a std::exception, so handlers that recover from errors do not catch it.
struct Interrupted {
  int signal_number;
};

// After this call, the first signal requests a stop, and a second SIGINT terminates the process immediately.
void install_signal_handlers();
// Has the effect of a SIGTERM, unless a signal was already received.
void request_stop();
bool is_stop_requested();
void throw_if_stop_requested();

}  // namespace cxrsev
