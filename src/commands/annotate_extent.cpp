#include "cxrsev/commands/annotate_extent.hpp"

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {

std::vector<OutputSpec> list_annotate_extent_outputs(const AnnotateExtentOptions& options) {
  return {describe_table_output(options.output_file, TableKind::manifest)};
}

RsnaCohort run_annotate_extent(const AnnotateExtentOptions& options) {
  RsnaCohort cohort = read_rsna_cohort(options.sources);
  OutputGuard::add_inputs({cohort.class_info_file});
  save_manifest(options.output_file, cohort.manifest);
  return cohort;
}

}  // namespace cxrsev
