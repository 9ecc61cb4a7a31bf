// Declares the pool command, which concatenates the test predictions of several cross-validation folds.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct PoolOptions {
  Paths table_files;  // at least one
  fs::path output_file;
};

std::vector<OutputSpec> list_pool_outputs(const PoolOptions& options);
// Returns the table that it wrote. Throws an InputError if the tables differ in columns or split, or share an image.
Table run_pool(const PoolOptions& options);

}  // namespace cxrsev
