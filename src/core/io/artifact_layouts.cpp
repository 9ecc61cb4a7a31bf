#include "cxrsev/core/io/artifact_layouts.hpp"

#include <algorithm>

namespace cxrsev {

const ArtifactLayout* find_owning_layout(const fs::path& file) {
  const auto has_sibling = [&](const std::string& name) { return fs::exists(resolve_parent_directory(file) / name); };
  for (const ArtifactLayout* layout : {&run_layout, &ensemble_layout, &sweep_layout}) {
    if (contains(layout->file_names, file.filename().string()) &&
        std::ranges::all_of(layout->marker_names, has_sibling))
      return layout;
  }
  return nullptr;
}

}  // namespace cxrsev
