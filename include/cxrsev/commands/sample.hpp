// Declares the sample command, which selects a seeded random subset of a manifest, and maps its labels to classes.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct SampleOptions {
  fs::path manifest_file;
  std::string split = "all";
  Strings label_mappings;  // LABEL=CLASS; if not empty, every label must be mapped
  std::optional<int> images_per_class;
  std::optional<double> fraction;  // the fraction of each split to keep
  uint64_t seed = 42;
  fs::path output_file;
};

std::vector<OutputSpec> list_sample_outputs(const SampleOptions& options);
// Returns the manifest that it wrote.
Table run_sample(const SampleOptions& options);

}  // namespace cxrsev
