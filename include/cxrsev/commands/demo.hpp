// Declares the demo command, which runs a small RSNA study on synthetic phantoms.
#pragma once

#include "cxrsev/commands/run.hpp"

namespace cxrsev {

struct DemoOptions {
  fs::path output_directory = "cxrsev-demo";
};

std::vector<OutputSpec> list_demo_outputs(const DemoOptions& options);
StudyResult run_demo(const DemoOptions& options, const CommandParser& parse_command);

}  // namespace cxrsev
