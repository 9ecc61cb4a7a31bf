// Declares the entry point of the command-line interface.
#pragma once

#include "cxrsev/core/text.hpp"

namespace cxrsev {

// Runs the command in `arguments`, which exclude the program name. Prints the result or the error, and returns the exit
// code.
int run_application(const Strings& arguments);

}  // namespace cxrsev
