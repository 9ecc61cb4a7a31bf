#include "cxrsev/commands/split.hpp"

#include "cxrsev/core/log.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {

std::vector<OutputSpec> list_split_outputs(const SplitOptions& options) {
  return {describe_table_output(options.output_file, TableKind::manifest)};
}

SplitResult run_split(const SplitOptions& options) {
  const Table manifest = assign_splits(read_manifest(options.manifest_file), options.spec);
  const Strings labels = manifest.get_column_or_blank(columns::label);
  const Strings& splits = manifest.get_column(columns::split);
  SplitResult result{
      .labels = list_distinct_labels(labels), .label_counts_by_split = {}, .cross_split_patient_count = {}};
  for (const std::string& name : split_names) result.label_counts_by_split.try_emplace(name);
  for (size_t row = 0; row < manifest.size(); ++row) {
    if (!splits[row].empty()) ++result.label_counts_by_split[splits[row]][labels[row]];
  }
  for (const auto& [name, counts] : result.label_counts_by_split) {
    for (const std::string& label : result.labels) {
      if (!counts.empty() && !counts.contains(label)) log_warning("the {} split has no '{}' image", name, label);
    }
  }
  if (!count_values(get_known_patients(manifest)).empty()) {
    result.cross_split_patient_count = count_cross_split_patients(manifest);
  }
  if (!options.spec.group_by_patient) {
    log_warning(
        "the manifest was split by image, so one patient can be in both the train and test splits, which biases "
        "metrics optimistically");
  }
  save_manifest(options.output_file, manifest);
  return result;
}

}  // namespace cxrsev
