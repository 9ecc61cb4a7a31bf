// Implements an LD_PRELOAD library that turns the cxrsev executable into a fork server for the command-line tests.
//
// Initializing LibTorch takes about half a second, and the tests start the program thousands of times. The server stops
// after the shared libraries' initializers, and forks a child for each request. The child runs the executable's own
// initializers and main(), so no state of cxrsev passes from one command to the next.
//
// Standard input is a SOCK_SEQPACKET socket. A request is the arguments as shell text, with a terminating NUL. The
// response is a ForkServerResponse. The child's output goes to PID.out and PID.err in $LOG_DIRECTORY.
#include "support/fork_server.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace {

void redirect_descriptor(int descriptor, const std::string& path, int flags) {
  if (dup2(open(path.c_str(), flags | O_CLOEXEC, 0600), descriptor) < 0) _exit(127);
}

// Forks for each request, and returns that request in the child. The parent never returns: it exits when the socket
// is closed.
std::string serve_until_forked() {
  std::vector<char> request(1 << 16);
  while (read(STDIN_FILENO, request.data(), request.size() - 1) > 0) {
    cxrsev::ForkServerResponse response{.process_id = fork()};
    if (response.process_id == 0) return request.data();
    if (response.process_id < 0 || waitpid(response.process_id, &response.wait_status, 0) < 0) break;
    if (write(STDIN_FILENO, &response, sizeof response) < 0) break;
  }
  _exit(0);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): it replaces this function of glibc.
extern "C" int __libc_start_main(void* main_function, int /*argc*/, char** /*argv*/, void* init, void* fini,
                                 void* loader_fini, void* stack_end) {
  unsetenv("LD_PRELOAD");
  const std::string command = "\"$PROGRAM\" " + serve_until_forked();
  const std::string log_prefix = std::string(std::getenv("LOG_DIRECTORY")) + "/" + std::to_string(getpid());
  redirect_descriptor(STDIN_FILENO, "/dev/null", O_RDONLY);
  redirect_descriptor(STDOUT_FILENO, log_prefix + ".out", O_WRONLY | O_CREAT | O_TRUNC);
  redirect_descriptor(STDERR_FILENO, log_prefix + ".err", O_WRONLY | O_CREAT | O_TRUNC);

  wordexp_t words;
  if (wordexp(command.c_str(), &words, 0) != 0) {
    // wordexp() rejects redirections and pipes, which need a shell.
    execl("/bin/sh", "sh", "-c", ("exec " + command).c_str(), nullptr);
    _exit(127);
  }
  const auto start_main = reinterpret_cast<decltype(&__libc_start_main)>(dlsym(RTLD_NEXT, "__libc_start_main"));
  return start_main(main_function, static_cast<int>(words.we_wordc), words.we_wordv, init, fini, loader_fini,
                    stack_end);
}
