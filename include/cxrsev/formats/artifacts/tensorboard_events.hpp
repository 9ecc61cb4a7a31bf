// Writes the history of a run as a TensorBoard event file.
#pragma once

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/artifacts/history.hpp"

namespace cxrsev {

// Appends only the records of new epochs, because TensorBoard resumes reading at its last offset. The wall times
// derive from the file's first record and the epoch durations, so existing records do not change.
void write_tensorboard_events(const fs::path& path, const History& history);

}  // namespace cxrsev
