// Decides whether the directories of a tree are classes, rather than patients, studies or file types.
#pragma once

#include "cohort/indexing/image_entries.hpp"

namespace cxrsev {

// Throws InputError unless there is evidence that the directories at depth `class_level` of the labeled images'
// relative paths are classes.
void require_class_directories(const std::vector<ImageEntry>& images, size_t class_level);

}  // namespace cxrsev
