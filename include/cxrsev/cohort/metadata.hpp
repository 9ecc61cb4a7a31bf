// Reads per-image patient metadata (patient, sex, age and view), and joins it to a manifest.
#pragma once

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Reads a table with `id` and any of `patient`, `sex`, `age` and `view`, or RSNA's JSON mapping to the NIH images.
Table read_patient_metadata(const fs::path& path);

// Joins by `id`. Nonblank cells of `metadata` overwrite those of `manifest`. Throws InputError if no id matches.
void join_patient_metadata(Table& manifest, const Table& metadata);

}  // namespace cxrsev
