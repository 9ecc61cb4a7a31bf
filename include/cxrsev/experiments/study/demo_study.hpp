// Generates the study that `cxrsev demo` runs.
#pragma once

#include "cxrsev/experiments/study/study.hpp"

namespace cxrsev {

// Writes synthetic phantoms and a study file under `output_directory`. Returns the options that run this study.
StudyOptions write_demo_study(const fs::path& output_directory);

}  // namespace cxrsev
