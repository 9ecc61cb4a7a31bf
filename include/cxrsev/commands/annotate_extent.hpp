// Declares the annotate-extent command, which converts the RSNA 2018 labels to a manifest with box areas.
#pragma once

#include "cxrsev/cohort/rsna.hpp"
#include "cxrsev/commands/common.hpp"

namespace cxrsev {

struct AnnotateExtentOptions {
  RsnaOptions sources;
  fs::path output_file;
};

std::vector<OutputSpec> list_annotate_extent_outputs(const AnnotateExtentOptions& options);
RsnaCohort run_annotate_extent(const AnnotateExtentOptions& options);

}  // namespace cxrsev
