#include "image_entries.hpp"

#include <algorithm>
#include <regex>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "pseudonyms.hpp"

namespace cxrsev {
namespace {

// Returns the reason to exclude a labeled image because of its header or view, or an empty string.
std::string find_image_exclusion_reason(const ImageEntry& image, bool keep_lateral) {
  const std::string& view = image.cells.at(columns::view);
  if (!image.header.exclusion_reason.empty()) return image.header.exclusion_reason;
  static const std::regex ct_plane("(ct[ _-]*)?(axial|coronal|sagittal)([ _-]*ct)?", std::regex::icase);
  if (std::regex_match(view, ct_plane)) return fmt::format("a CT slice (view {})", view);
  return !keep_lateral && is_lateral(view) ? "a lateral view; --keep-lateral keeps it" : "";
}

// Fills in `sex`, `age`, `view` and `patient` from the DICOM header, unless the layout has set them.
void add_header_cells(ImageEntry& image) {
  const ImageMetadata& metadata = image.header.metadata;
  image.cells.try_emplace(columns::sex, metadata.sex);
  image.cells.try_emplace(columns::age, metadata.age ? format_number(*metadata.age) : "");
  image.cells.try_emplace(columns::view, metadata.view);
  if (!image.patient_id.empty()) image.cells.try_emplace(columns::patient, create_patient_pseudonym(image.patient_id));
}

Table build_labeled_manifest(const std::vector<ImageEntry>& images, const DirectoryIndexSpec& spec) {
  Table manifest = create_manifest(images, spec.keep_file_ids);
  Strings column_names{columns::label, columns::split, columns::patient, columns::sex,
                       columns::age,   columns::view,  columns::mask};
  column_names.insert(column_names.end(), spec.label_sheet.kept_columns.begin(), spec.label_sheet.kept_columns.end());
  for (const std::string& name : column_names) {
    Strings cells;
    for (const ImageEntry& image : images) cells.push_back(image.cells.contains(name) ? image.cells.at(name) : "");
    if (!count_values(cells).empty()) manifest.set_column(name, std::move(cells));
  }
  return normalize_image_table(std::move(manifest));
}

// RSNA's PatientID is only the image id. Its pseudonym would look like a real patient, so `split` would wrongly report
// patient-disjoint splits.
void clear_per_image_patient_ids(Table& manifest, const std::vector<ImageEntry>& images) {
  Strings patients = manifest.get_column_or_blank(columns::patient);
  const ValueCounts image_counts = count_values(patients);
  size_t cleared_count = 0;
  for (size_t i = 0; i < images.size(); ++i) {
    const bool is_pseudonym = images[i].header.identifiers.contains("PatientID") && !patients[i].empty();
    if (is_pseudonym && image_counts.at(patients[i]) == 1 &&
        patients[i] == create_patient_pseudonym(get_image_id(images[i].path))) {
      patients[i].clear();
      ++cleared_count;
    }
  }
  if (cleared_count == 0) return;
  log_warning("the PatientID of {} images equals their file name, so their patient is treated as unknown",
              cleared_count);
  manifest.set_column(columns::patient, std::move(patients));
}

}  // namespace

std::vector<ImageEntry> scan_image_directory(const fs::path& directory) {
  const Paths files = list_image_files(directory);
  const fs::path root = resolve_path(directory);
  std::vector<ImageEntry> images(files.size());
  ProgressBar progress("reading headers", files.size());
  const Strings errors = for_each_image(files.size(), [&](size_t i) {
    images[i].path = files[i];
    images[i].relative_path = files[i].lexically_relative(root);
    images[i].header = read_image_header(files[i]);
    progress.advance();
  });
  for (size_t i = 0; i < images.size(); ++i) images[i].header_error = errors[i];

  // Letter case is unified before hashing, which would map two spellings of one id to unrelated pseudonyms.
  Strings patient_ids;
  for (const ImageEntry& image : images) {
    const auto id = image.header.identifiers.find("PatientID");
    patient_ids.push_back(id == image.header.identifiers.end() ? "" : id->second);
  }
  unify_letter_case(patient_ids);
  for (size_t i = 0; i < images.size(); ++i) images[i].patient_id = patient_ids[i];
  return images;
}

DirectoryIndex build_labeled_index(std::vector<ImageEntry> images, const DirectoryIndexSpec& spec) {
  DirectoryIndex index;
  std::vector<ImageEntry> included_images;
  Strings read_errors;
  for (ImageEntry& image : images) {
    add_header_cells(image);
    if (image.exclusion_reason.empty()) image.exclusion_reason = find_image_exclusion_reason(image, spec.keep_lateral);
    if (!image.exclusion_reason.empty()) {
      index.excluded_files.add_row({image.relative_path.string(), image.exclusion_reason});
      continue;
    }
    if (!image.header_error.empty()) read_errors.push_back(image.header_error);
    included_images.push_back(std::move(image));
  }
  if (included_images.empty()) {
    throw InputError(
        "no image in {} could be labeled (first exclusion reason: {}). Expected CLASS/image or SPLIT/CLASS/image "
        "directories, or a spreadsheet with --labels and --key",
        spec.directory.string(), index.excluded_files.get_column("reason").front());
  }
  if (!read_errors.empty()) {
    log_warning("these images are in the manifest but cannot be read, so training will fail:\n  {}",
                join(read_errors, "\n  "));
  }
  index.manifest = build_labeled_manifest(included_images, spec);
  clear_per_image_patient_ids(index.manifest, included_images);
  return index;
}

}  // namespace cxrsev
