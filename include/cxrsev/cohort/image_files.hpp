// Finds a cohort's image files, reads their headers, and reports those that are unreadable.
#pragma once

#include <functional>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/table.hpp"
#include "cxrsev/imaging/image.hpp"

namespace cxrsev {

// Returns the file name without its image extension. A DICOM UID keeps its dots.
std::string get_image_id(const fs::path& file);

// Returns the absolute paths of the files under `directory`, except tables, documents and archives. Throws InputError
// if there are none.
Paths list_image_files(const fs::path& directory);

// Returns the file under `directory` that is named after each id, or an empty path. Throws InputError if an id matches
// several files.
Paths match_images_by_id(const fs::path& directory, const Strings& ids);
// Like match_images_by_id(), but also throws InputError if an id has no file.
Paths find_images_by_id(const fs::path& directory, const Strings& ids);

// Returns the `id` and `path` columns. Ids are the file names if those are unique, and otherwise the paths relative to
// the files' common parent directory.
Table create_manifest_from_files(const Paths& files);
// Like create_manifest_from_files(), but expands directories. A single CSV or TSV file is read as a manifest.
Table create_manifest_from_paths(const Paths& paths);

// Calls `process_image(i)` in parallel for each image. Returns each call's InputError message, or "" on success.
Strings for_each_image(size_t image_count, const std::function<void(size_t)>& process_image);
// Returns the `id`, `split` and `reason` of each row that has an error, and logs a warning. If `skip_unreadable` is
// false, throws one InputError that lists them all and ends with `hint`.
Table report_unreadable_images(const Table& manifest, const Strings& errors, bool skip_unreadable,
                               std::string_view hint);
// Like report_unreadable_images(), for a command that has --skip-unreadable. Always throws if no row is readable.
Table report_skipped_rows(const Table& manifest, const Strings& errors, bool skip_unreadable);
// Calls report_skipped_rows(), and returns the rows that have no error.
Table select_readable_rows(const Table& manifest, const Strings& errors, bool skip_unreadable);

// Returns whether `view`, from a header or a spreadsheet, names a lateral projection. Only whole words match.
bool is_lateral(const std::string& view);
// Warns about lateral views, and about multi-frame files, of which only the first frame is used.
void warn_about_unusual_images(const Paths& files, const std::vector<ImageMetadata>& metadata);

// Reads each row's header. A row with a blank path gets default values.
std::vector<ImageMetadata> read_all_image_metadata(const Table& manifest);
// Adds `sex`, `age` and `view`, each only if some header has a value for it.
void add_header_columns(Table& manifest, const std::vector<ImageMetadata>& metadata);

}  // namespace cxrsev
