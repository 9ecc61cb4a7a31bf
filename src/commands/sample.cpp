#include "cxrsev/commands/sample.hpp"

#include "cxrsev/cohort/split.hpp"
#include "cxrsev/formats/tables/label_map.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/evaluation/labeled_predictions.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {

std::vector<OutputSpec> list_sample_outputs(const SampleOptions& options) {
  return {describe_table_output(options.output_file, TableKind::manifest, options.manifest_file)};
}

Table run_sample(const SampleOptions& options) {
  const Table manifest = read_manifest(options.manifest_file);
  const Table rows = select_split(manifest, options.split).table;
  LabelMap label_map = parse_label_mappings(options.label_mappings);
  // Excluding an absent label is allowed, so that one study works on versions of a data set that lack it.
  Strings class_mappings = options.label_mappings;
  std::erase_if(class_mappings, [](const std::string& mapping) { return mapping.ends_with('='); });
  check_mapped_labels({.label_mappings = class_mappings},
                      list_distinct_labels(manifest.get_column_or_blank(columns::label)));
  if (label_map.empty()) {
    for (const std::string& label : list_distinct_labels(rows.get_column_or_blank(columns::label)))
      label_map[label] = label;
  }
  Table subset = label_map.empty() ? rows : apply_label_map(rows, label_map);
  if (options.fraction) subset = sample_split_fraction(subset, *options.fraction, options.seed);
  if (options.images_per_class) subset = sample_balanced_subset(subset, *options.images_per_class, options.seed);
  save_manifest(options.output_file, subset);
  return subset;
}

}  // namespace cxrsev
