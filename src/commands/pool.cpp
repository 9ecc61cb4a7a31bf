#include "cxrsev/commands/pool.hpp"

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/provenance.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {

std::vector<OutputSpec> list_pool_outputs(const PoolOptions& options) {
  const fs::path& first_file = options.table_files.front();
  return {describe_table_output(options.output_file, read_table_kind(first_file), first_file)};
}

Table run_pool(const PoolOptions& options) {
  const Strings provenance_columns{training_overlap_column, manifest_hash_column, model_id_column};
  std::string split;
  Strings column_names;
  Strings present_provenance_columns;
  std::vector<Strings> pooled_columns;
  for (const fs::path& file : options.table_files) {
    Table table = read_image_table(file);
    // A table from an earlier release or another framework lacks the provenance columns.
    for (const std::string& name : provenance_columns) {
      if (table.has_column(name)) present_provenance_columns.push_back(name);
      table.set_column(name, table.get_column_or_blank(name));
    }
    if (table.has_column(columns::path))
      throw InputError("{} is a manifest, whose relative paths would become invalid; expected a predictions table",
                       file.string());
    if (column_names.empty()) {
      column_names = table.column_names();
      split = get_split_name(table);
    }
    if (get_split_name(table) != split) {
      throw InputError("{} has the split '{}', but {} has '{}'", options.table_files.front().string(), split,
                       file.string(), get_split_name(table));
    }
    if (!std::ranges::is_permutation(column_names, table.column_names(), {}, normalize_column_name,
                                     normalize_column_name)) {
      throw InputError("{} and {} have different columns: [{}] versus [{}]", options.table_files.front().string(),
                       file.string(), join(column_names), join(table.column_names()));
    }
    pooled_columns.resize(column_names.size());
    for (size_t i = 0; i < column_names.size(); ++i)
      std::ranges::copy(table.get_column(column_names[i]), std::back_inserter(pooled_columns[i]));
  }
  Table pooled_table;
  for (size_t i = 0; i < column_names.size(); ++i)
    pooled_table.set_column(column_names[i], std::move(pooled_columns[i]));
  for (const std::string& name : provenance_columns) {
    if (!contains(present_provenance_columns, name)) pooled_table.remove_column(name);
  }
  const Strings& ids = pooled_table.get_column(columns::id);
  const auto first_row_by_id = build_row_index(ids);
  for (size_t row = 0; row < ids.size() && first_row_by_id.size() < ids.size(); ++row) {
    if (first_row_by_id.at(ids[row]) != row) throw InputError("duplicate id '{}' in the input tables", ids[row]);
  }
  write_csv(options.output_file, pooled_table);
  return pooled_table;
}

}  // namespace cxrsev
