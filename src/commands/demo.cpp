#include "cxrsev/commands/demo.hpp"

#include "cxrsev/experiments/study/demo_study.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {

std::vector<OutputSpec> list_demo_outputs(const DemoOptions& options) {
  return {describe_demo_output(options.output_directory)};
}

StudyResult run_demo(const DemoOptions& options, const CommandParser& parse_command) {
  return run_study(write_demo_study(options.output_directory), parse_command);
}

}  // namespace cxrsev
