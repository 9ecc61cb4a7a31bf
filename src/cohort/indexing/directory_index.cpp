#include "cxrsev/cohort/directory_index.hpp"

#include "cohort/layouts/layout.hpp"
#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

void check_directory_index_spec(const DirectoryIndexSpec& spec) {
  const LabelSheetOptions& sheet = spec.label_sheet;
  if (sheet.file.empty() != sheet.key_column.empty()) throw InputError("--labels and --key must be used together");
  if (sheet.file.empty() && (!sheet.label_column.empty() || !sheet.match_field.empty() || !sheet.kept_columns.empty()))
    throw InputError("--label-column, --match and --keep require --labels");
  if (spec.parse_subtypes && !sheet.file.empty())
    throw InputError("--subtypes reads Kermany's file names, and is incompatible with --labels");
}

}  // namespace

DirectoryIndex index_directory(const DirectoryIndexSpec& spec) {
  check_directory_index_spec(spec);
  const DatasetLayout layout = detect_layout(spec);
  DirectoryIndex index = layout.read(spec);
  if (index.layout.empty()) index.layout = layout.name;
  return index;
}

}  // namespace cxrsev
