// Declares the message that the fork server (fork_server.cpp) sends when a command has ended.
#pragma once

#include <sys/types.h>

namespace cxrsev {

struct ForkServerResponse {
  pid_t process_id = 0;
  int wait_status = 0;  // from waitpid()
};

}  // namespace cxrsev
