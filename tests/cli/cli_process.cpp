#include "cli/cli_process.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>

#include "cxrsev/core/progress.hpp"
#include "support/fork_server.hpp"

namespace cxrsev {
namespace {

// Reads the log files of `process`, and removes them.
ProcessResult consume_process_logs(pid_t process, int wait_status, const fs::path& log_directory) {
  const auto consume_log = [&](const char* extension) {
    const fs::path file = log_directory / fmt::format("{}.{}", process, extension);
    std::string text = fs::exists(file) ? read_file_contents(file) : "";
    fs::remove(file);
    return text;
  };
  const int exit_code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
  return {exit_code, consume_log("out"), consume_log("err")};
}

}  // namespace

bool wait_until(const std::function<bool()>& condition) {
  const Stopwatch stopwatch;
  while (!condition()) {
    if (stopwatch.get_elapsed_seconds() > wait_timeout_seconds) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

pid_t spawn_shell(const std::string& script, const fs::path& log_directory, int stdin_descriptor) {
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  std::string command = fmt::format("exec >'{0}/'$$.out 2>'{0}/'$$.err\n{1}", log_directory.string(), script);
  const std::array<char*, 4> argv{shell.data(), flag.data(), command.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (stdin_descriptor != STDIN_FILENO) posix_spawn_file_actions_adddup2(&actions, stdin_descriptor, STDIN_FILENO);
  pid_t process = 0;
  const int error_number = posix_spawn(&process, shell.c_str(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error_number != 0) throw Failure("cannot start {}: errno {}", shell, error_number);
  return process;
}

ProcessResult wait_for_shell(pid_t process, const fs::path& log_directory) {
  int wait_status = 0;
  if (waitpid(process, &wait_status, 0) != process) throw Failure("waitpid({}) failed: errno {}", process, errno);
  return consume_process_logs(process, wait_status, log_directory);
}

ForkServer::ForkServer(const std::string& setup) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0)
    throw Failure("socketpair failed: errno {}", errno);
  server_process_ = spawn_shell(fmt::format("{}\nexport LOG_DIRECTORY='{}' LD_PRELOAD='{}'\nexec \"$PROGRAM\"", setup,
                                            command_log_directory_.path().string(), CXRSEV_FORK_SERVER),
                                server_log_directory_.path(), sockets[1]);
  close(sockets[1]);
  socket_ = sockets[0];
}

ForkServer::~ForkServer() {
  close(socket_);
  waitpid(server_process_, nullptr, 0);
}

void ForkServer::start_command(const std::string& arguments) const {
  if (send(socket_, arguments.c_str(), arguments.size() + 1, MSG_NOSIGNAL) < 0) throw_server_failure("send a request");
}

pid_t ForkServer::wait_for_process_id() const {
  // The response arrives only when the command has ended, but the names of its log files contain the process id.
  if (!wait_until([this] { return !fs::is_empty(command_log_directory_.path()); }))
    throw_server_failure("get a process id");
  return std::stoi(fs::directory_iterator(command_log_directory_.path())->path().stem().string());
}

ProcessResult ForkServer::wait_for_result() const {
  ForkServerResponse response;
  if (recv(socket_, &response, sizeof response, 0) != sizeof response) throw_server_failure("receive a response");
  return consume_process_logs(response.process_id, response.wait_status, command_log_directory_.path());
}

void ForkServer::throw_server_failure(const std::string& operation) const {
  throw Failure("cannot {}; the fork server's stderr is: {}", operation,
                consume_process_logs(server_process_, 0, server_log_directory_.path()).stderr_text);
}

}  // namespace cxrsev
