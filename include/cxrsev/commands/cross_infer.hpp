// Declares the cross-infer command, which applies the three severity branches to the images of every tier.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/formats/tables/table.hpp"
#include "cxrsev/pipeline/inputs/held_out.hpp"

namespace cxrsev {

struct CrossInferOptions {
  Paths branch_directories;  // mild, moderate, severe
  HeldOutOptions held_out;
  fs::path output_directory;
};

struct CrossInferResult {
  std::string split;
  size_t image_count = 0;
  size_t skipped_count = 0;  // unreadable images
  Table branch_responses;    // probability statistics, with a row for each branch and true label
};

std::vector<OutputSpec> list_cross_infer_outputs(const CrossInferOptions& options);
CrossInferResult run_cross_infer(const CrossInferOptions& options, const Runtime& runtime);

}  // namespace cxrsev
