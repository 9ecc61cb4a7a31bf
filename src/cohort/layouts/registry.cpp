// Lists the data set layouts. Each is defined in its own file in this directory.
#include <algorithm>
#include <array>

#include "layout.hpp"

namespace cxrsev {

// NOLINTBEGIN(readability-redundant-declaration): redundant only in a unity build
DatasetLayout get_label_sheet_layout();
DatasetLayout get_ralo_layout();
DatasetLayout get_per_covid_layout();
DatasetLayout get_images_and_masks_layout();
DatasetLayout get_class_directory_layout();
// NOLINTEND(readability-redundant-declaration)

DatasetLayout detect_layout(const DirectoryIndexSpec& spec) {
  // Only class directories support --subtypes.
  if (spec.parse_subtypes) return get_class_directory_layout();

  // The first match is used, so the fallback layout, which matches every directory, must stay last.
  const std::array layouts{
      get_label_sheet_layout(),  // --labels overrides detection
      get_ralo_layout(),
      get_per_covid_layout(),
      get_images_and_masks_layout(),
      get_class_directory_layout(),  // fallback
  };
  return *std::ranges::find_if(layouts, [&](const DatasetLayout& layout) { return layout.detect(spec); });
}

}  // namespace cxrsev
