#include "cxrsev/formats/tables/manifest.hpp"

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/provenance.hpp"

namespace cxrsev {
namespace {

const Strings manifest_path_columns{columns::path, columns::mask};
const Strings passthrough_columns{
    columns::split,    columns::patient,        columns::sex,        columns::age, columns::view,
    rsna_class_column, training_overlap_column, manifest_hash_column};

}  // namespace

Table read_manifest(const fs::path& path) {
  Table manifest = read_image_table(path);
  const fs::path directory = resolve_parent_directory(path);
  for (const std::string& name : manifest_path_columns) {
    if (!manifest.has_column(name)) continue;
    Strings files = manifest.get_column(name);
    for (std::string& file : files) {
      if (file.find('\\') != std::string::npos && !fs::exists(directory / file)) std::ranges::replace(file, '\\', '/');
      if (!file.empty()) file = (directory / file).lexically_normal().string();
    }
    OutputGuard::add_inputs(files);
    manifest.set_column(name, std::move(files));
  }
  return manifest;
}

std::string format_manifest(const fs::path& path, Table manifest) {
  const fs::path directory = resolve_parent_directory(path);
  for (const std::string& name : manifest_path_columns) {
    if (!manifest.has_column(name)) continue;
    Strings files = manifest.get_column(name);
    for (std::string& file : files) {
      if (!file.empty()) file = fs::path(file).lexically_relative(directory).string();
    }
    manifest.set_column(name, std::move(files));
  }
  return format_csv(manifest);
}

void save_manifest(const fs::path& path, const Table& manifest) {
  // These columns depend on a command's flags and can be regenerated, so dropping them needs no --force.
  static const Strings optional_columns{columns::path, columns::boxes, columns::fold, columns::patient,
                                        columns::sex,  columns::age,   columns::view, rsna_class_column};
  for (const std::string& name : manifest_path_columns) OutputGuard::add_inputs(manifest.get_column_or_blank(name));
  Strings dropped_columns = fs::is_regular_file(path) ? read_csv_header(path, {columns::id}) : Strings();
  std::erase_if(dropped_columns, [&](const std::string& name) {
    return name.empty() || manifest.has_column(name) || contains(optional_columns, name);
  });
  if (!dropped_columns.empty())
    OutputGuard::require_force(path, "has columns that the new manifest lacks: " + join_truncated(dropped_columns));
  write_file(path, format_manifest(path, manifest));
}

Paths get_image_paths(const Table& manifest) {
  if (!manifest.has_column(columns::path)) {
    throw InputError("{} has no 'path' column with image files; annotate-extent writes it when --images is set",
                     manifest.file());
  }
  const Strings& files = manifest.get_column(columns::path);
  ValidationErrors errors;
  const Strings labels = manifest.get_column_or_blank(columns::label);
  for (size_t row = 0; row < files.size(); ++row) {
    if (!files[row].empty()) continue;
    if (labels[row] == "not_normal") {
      throw InputError(
          "{}: this not_normal image has no file; stratify and annotate-extent --skip-missing omit such rows",
          manifest.format_location(row));
    }
    errors.add("{}: the path is blank", manifest.format_location(row));
  }
  errors.throw_if_any();
  return {files.begin(), files.end()};
}

void copy_passthrough_columns(const Table& source, Table& destination) {
  for (const std::string& name : passthrough_columns) {
    if (source.has_column(name)) destination.set_column(name, source.get_column(name));
  }
}

}  // namespace cxrsev
