// Formats the result that `run` and `demo` share.
#pragma once

#include "cli/command.hpp"
#include "cxrsev/commands/run.hpp"

namespace cxrsev {

CommandResult format_study_result(const StudyResult& study);

}  // namespace cxrsev
