#include <cstdio>
#include <cstdlib>

#include "cxrsev/cli/application.hpp"

int main(int argc, char** argv) {
  const int exit_code = cxrsev::run_application({argv + 1, argv + argc});
  std::fflush(nullptr);
  // Skips the static destructors, in which LibTorch spends about 0.2 s deregistering its operators.
  std::quick_exit(exit_code);
}
