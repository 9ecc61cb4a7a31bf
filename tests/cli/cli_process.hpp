// Starts the cxrsev executable for the command-line tests, either as a new process or from a fork server.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "support/files.hpp"

namespace cxrsev {

struct ProcessResult {
  int exit_code = 0;  // 128 plus the signal number, if a signal terminated the process
  std::string stdout_text;
  std::string stderr_text;
};

constexpr int wait_timeout_seconds = 120;

// Polls `condition`. Returns false if it is still false after `wait_timeout_seconds`.
[[nodiscard]] bool wait_until(const std::function<bool()>& condition);

// Runs `script` with /bin/sh. Its output goes to PID.out and PID.err in `log_directory`.
pid_t spawn_shell(const std::string& script, const fs::path& log_directory, int stdin_descriptor);

// Waits for a process from spawn_shell(), and reads its output.
ProcessResult wait_for_shell(pid_t process, const fs::path& log_directory);

// A client of support/fork_server.cpp, which runs a command without initializing LibTorch again.
//
// The server runs one command at a time: call start_command(), optionally wait_for_process_id(), and then
// wait_for_result(). Its environment and resource limits are fixed when it is constructed.
class ForkServer {
 public:
  // `setup` is a shell script that exports $PROGRAM, the executable to serve.
  explicit ForkServer(const std::string& setup);
  ~ForkServer();
  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;

  void start_command(const std::string& arguments) const;
  pid_t wait_for_process_id() const;
  ProcessResult wait_for_result() const;

 private:
  [[noreturn]] void throw_server_failure(const std::string& operation) const;

  TemporaryDirectory server_log_directory_;
  TemporaryDirectory command_log_directory_;  // contains only the logs of the running command
  pid_t server_process_ = 0;
  int socket_ = -1;
};

}  // namespace cxrsev
