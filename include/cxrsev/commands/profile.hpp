// Declares the profile command, which measures a model's parameter count, FLOPs and latency.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct ProfileOptions {
  std::string model_name_or_path;  // an architecture name, a run or an ensemble
  std::optional<int> image_size;
  std::optional<int> class_count;
  fs::path output_file;  // optional
};

std::vector<OutputSpec> list_profile_outputs(const ProfileOptions& options);
// Returns a table with one row. For an ensemble, it holds the sums over the members with a nonzero weight.
Table run_profile(const ProfileOptions& options, const Runtime& runtime);

}  // namespace cxrsev
