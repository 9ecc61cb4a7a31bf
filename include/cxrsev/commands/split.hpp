// Declares the split command, which assigns the rows of a manifest to the train, val and test splits.
#pragma once

#include <map>

#include "cxrsev/cohort/split.hpp"
#include "cxrsev/commands/common.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

struct SplitOptions {
  fs::path manifest_file;
  SplitSpec spec;
  fs::path output_file;
};

struct SplitResult {
  Strings labels;
  std::map<std::string, ValueCounts> label_counts_by_split;
  std::optional<size_t> cross_split_patient_count;  // unset if no patient id is known
};

std::vector<OutputSpec> list_split_outputs(const SplitOptions& options);
SplitResult run_split(const SplitOptions& options);

}  // namespace cxrsev
