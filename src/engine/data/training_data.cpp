#include "cxrsev/engine/data/training_data.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/splits.hpp"

namespace cxrsev {
namespace {

std::string hash_training_columns(const TrainingData& data, const Strings& column_names) {
  Digest digest;
  for (const LabeledImages* images : {&data.train, &data.val}) {
    for (const std::string& name : column_names)
      digest = extend_hash(digest, join(images->rows.get_column(name), "\n"));
  }
  return digest.to_hex();
}

}  // namespace

std::string TrainingData::compute_data_hash() const { return hash_training_columns(*this, hashed_columns); }

std::string TrainingData::compute_split_hash() const { return hash_training_columns(*this, {columns::id}); }

Table select_train_and_val_rows(const Table& manifest) {
  const std::vector<Split> splits = read_splits(manifest);
  RowIndices row_indices;
  for (const Split split : {Split::train, Split::val}) {
    const size_t previous_count = row_indices.size();
    for (size_t row = 0; row < splits.size(); ++row) {
      if (splits[row] == split) row_indices.push_back(row);
    }
    if (row_indices.size() == previous_count) {
      throw InputError("{} has no rows in the '{}' split; run `cxrsev split` to assign the splits", manifest.file(),
                       to_string(split));
    }
  }
  return manifest.select_rows(row_indices);
}

}  // namespace cxrsev
