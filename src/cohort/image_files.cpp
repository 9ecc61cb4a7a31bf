#include "cxrsev/cohort/image_files.hpp"

#include <algorithm>
#include <regex>
#include <set>
#include <unordered_map>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

const Strings image_extensions{".dcm", ".dicom", ".ima", ".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp"};
const Strings non_image_extensions{".csv", ".tsv",  ".txt", ".json", ".md",  ".xml", ".html", ".pdf",
                                   ".xls", ".xlsx", ".zip", ".gz",   ".log", ".py",  ".ipynb"};

std::string get_lowercase_extension(const fs::path& file) { return to_lower(file.extension().string()); }

void set_column_unless_blank(Table& manifest, const std::string& name, Strings cells) {
  if (!std::ranges::all_of(cells, &std::string::empty)) manifest.set_column(name, std::move(cells));
}

Strings create_unique_image_ids(const Paths& files) {
  Strings ids;
  for (const fs::path& file : files) ids.push_back(get_image_id(file));
  if (count_values(ids).size() == ids.size()) return ids;

  fs::path common_directory = files.front().parent_path();
  for (const fs::path& file : files) {
    while (*file.lexically_relative(common_directory).begin() == "..")
      common_directory = common_directory.parent_path();
  }
  for (size_t i = 0; i < files.size(); ++i) ids[i] = files[i].lexically_relative(common_directory).string();
  return ids;
}

// Replaces the row's `path` and `mask` in `message` with `<path>` and `<mask>`.
std::string redact_paths(std::string message, const Table& manifest, size_t row) {
  std::vector<std::pair<std::string, std::string>> replacements;
  for (const char* column : {columns::path, columns::mask}) {
    if (manifest.has_column(column) && !manifest.get_column(column)[row].empty())
      replacements.emplace_back(manifest.get_column(column)[row], fmt::format("<{}>", column));
  }
  // The longer path is replaced first, since the other may be its prefix.
  std::ranges::sort(replacements, std::greater(), [](const auto& replacement) { return replacement.first.size(); });
  for (const auto& [path, placeholder] : replacements) {
    for (size_t start = message.find(path); start != std::string::npos;
         start = message.find(path, start + placeholder.size()))
      message.replace(start, path.size(), placeholder);
  }
  return message;
}

}  // namespace

std::string get_image_id(const fs::path& file) {
  return (contains(image_extensions, get_lowercase_extension(file)) ? file.stem() : file.filename()).string();
}

Paths list_image_files(const fs::path& directory) {
  Paths files = list_files(resolve_path(directory));
  std::erase_if(files, [](const fs::path& file) {
    return contains(non_image_extensions, get_lowercase_extension(file)) || file.filename() == "DICOMDIR";
  });
  if (files.empty()) throw InputError("{} contains no images", directory.string());
  return files;
}

Paths match_images_by_id(const fs::path& directory, const Strings& ids) {
  std::unordered_map<std::string, Paths> files_by_id;
  for (const fs::path& file : list_image_files(directory)) files_by_id[get_image_id(file)].push_back(file);
  Paths files;
  ValidationErrors errors;
  for (const std::string& id : ids) {
    const Paths& matches = files_by_id[id];
    if (matches.size() > 1)
      errors.add("'{}' is ambiguous: it matches {} and {}; pass a directory that contains only one of them", id,
                 matches[0].string(), matches[1].string());
    files.push_back(matches.empty() ? fs::path() : matches.front());
  }
  errors.throw_if_any();
  return files;
}

Paths find_images_by_id(const fs::path& directory, const Strings& ids) {
  Paths files = match_images_by_id(directory, ids);
  ValidationErrors errors;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (files[i].empty()) errors.add("{} has no image named '{}'", directory.string(), ids[i]);
  }
  errors.throw_if_any();
  return files;
}

Table create_manifest_from_files(const Paths& files) {
  Table manifest;
  manifest.set_column(columns::id, create_unique_image_ids(files));
  manifest.set_column(columns::path, Strings(files.begin(), files.end()));
  return manifest;
}

Table create_manifest_from_paths(const Paths& paths) {
  if (paths.size() == 1 && contains({".csv", ".tsv"}, get_lowercase_extension(paths[0])))
    return read_manifest(paths[0]);
  Paths files;
  std::set<fs::path> listed_files;
  for (const fs::path& path : paths) {
    if (!fs::exists(path)) throw InputError("there is no file or directory {}", path.string());
    const Paths expanded_files =
        fs::is_directory(path) ? list_image_files(path) : Paths{resolve_parent_directory(path) / path.filename()};
    for (const fs::path& file : expanded_files) {
      if (listed_files.insert(file).second) files.push_back(file);
    }
  }
  return create_manifest_from_files(files);
}

std::vector<ImageMetadata> read_all_image_metadata(const Table& manifest) {
  const Paths files(manifest.get_column(columns::path).begin(), manifest.get_column(columns::path).end());
  std::vector<ImageMetadata> metadata(files.size());
  ProgressBar progress("reading headers", files.size());
  const Strings errors = for_each_image(files.size(), [&](size_t i) {
    if (!files[i].empty()) metadata[i] = read_image_metadata(files[i]);
    progress.advance();
  });
  report_unreadable_images(manifest, errors, false, "");
  warn_about_unusual_images(files, metadata);
  return metadata;
}

void add_header_columns(Table& manifest, const std::vector<ImageMetadata>& metadata) {
  Strings sexes;
  Strings ages;
  Strings views;
  for (const ImageMetadata& header : metadata) {
    sexes.push_back(header.sex);
    ages.push_back(header.age ? format_number(*header.age) : "");
    views.push_back(header.view);
  }
  set_column_unless_blank(manifest, columns::sex, std::move(sexes));
  set_column_unless_blank(manifest, columns::age, std::move(ages));
  set_column_unless_blank(manifest, columns::view, std::move(views));
}

Strings for_each_image(size_t image_count, const std::function<void(size_t)>& process_image) {
  Strings errors(image_count);
  parallel_for(image_count, [&](size_t i) {
    try {
      process_image(i);
    } catch (const InputError& error) {
      errors[i] = error.what();
    }
  });
  return errors;
}

Table report_unreadable_images(const Table& manifest, const Strings& errors, bool skip_unreadable,
                               std::string_view hint) {
  const Strings splits = manifest.get_column_or_blank(columns::split);
  Table table({columns::id, columns::split, "reason"});
  Strings messages;
  for (size_t row = 0; row < errors.size(); ++row) {
    if (errors[row].empty()) continue;
    table.add_row({manifest.get_column(columns::id)[row], splits[row], redact_paths(errors[row], manifest, row)});
    messages.push_back(errors[row]);
  }
  if (table.size() == 0) return table;
  const std::string summary =
      fmt::format("{} of {} images cannot be read:\n  {}", table.size(), errors.size(), join(messages, "\n  "));
  if (!skip_unreadable) throw InputError("{}{}{}", summary, hint.empty() ? "" : "\n", hint);
  log_warning("{}\nThey are skipped", summary);
  return table;
}

Table report_skipped_rows(const Table& manifest, const Strings& errors, bool skip_unreadable) {
  const bool has_readable_row = contains(errors, "");
  return report_unreadable_images(manifest, errors, skip_unreadable && has_readable_row,
                                  has_readable_row ? "--skip-unreadable continues without them" : "");
}

Table select_readable_rows(const Table& manifest, const Strings& errors, bool skip_unreadable) {
  RowIndices readable_rows;
  for (size_t row = 0; row < errors.size(); ++row) {
    if (errors[row].empty()) readable_rows.push_back(row);
  }
  report_skipped_rows(manifest, errors, skip_unreadable);
  return manifest.select_rows(readable_rows);
}

void warn_about_unusual_images(const Paths& files, const std::vector<ImageMetadata>& metadata) {
  Strings lateral_files;
  Strings multi_frame_files;
  for (size_t i = 0; i < files.size(); ++i) {
    if (is_lateral(metadata[i].view)) lateral_files.push_back(files[i].string());
    if (metadata[i].frame_count > 1) multi_frame_files.push_back(files[i].string());
  }
  if (!lateral_files.empty())
    log_warning("lateral views, which are out of distribution for a frontal model: {}", join_truncated(lateral_files));
  if (!multi_frame_files.empty())
    log_warning("only the first frame is used from these multi-frame files: {}", join_truncated(multi_frame_files));
}

bool is_lateral(const std::string& view) {
  if (view.empty() || view == "PA" || view == "AP") return false;
  static const std::regex lateral_pattern("^(l|ll|rl)$|(^|[^a-z])([lr]?lat[lr]?|(left|right)?lateral)($|[^a-z])",
                                          std::regex::icase);
  return std::regex_search(view, lateral_pattern);
}

}  // namespace cxrsev
