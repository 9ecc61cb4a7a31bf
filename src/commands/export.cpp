#include "cxrsev/commands/export.hpp"

#include <algorithm>
#include <set>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/image_outputs.hpp"
#include "cxrsev/pipeline/outputs.hpp"
#include "png_rendering.hpp"

namespace cxrsev {
namespace {

Paths plan_export_files(const Table& manifest, const ExportOptions& options) {
  const Strings& labels = manifest.get_column(columns::label);
  const Strings splits = options.by_split ? manifest.get_column(columns::split) : Strings(manifest.size());
  const fs::path root = resolve_path(options.output_directory);
  Paths output_files;
  ValidationErrors errors;
  for (size_t row = 0; row < manifest.size(); ++row) {
    if (labels[row].empty() || (options.by_split && splits[row].empty())) {
      errors.add("{}: the {} is blank", manifest.format_location(row), labels[row].empty() ? "label" : "split");
    }
    output_files.push_back(root / splits[row] / sanitize_file_name(labels[row]) /
                           (sanitize_file_name(manifest.get_column(columns::id)[row]) + ".png"));
  }
  errors.throw_if_any();
  return output_files;
}

// Exported images are in standard orientation. For each reoriented image, this transforms the boxes to match and clears
// the `mask` cell, because the mask file is still in the stored orientation.
void reorient_regions(Table& manifest, const std::vector<ImageMetadata>& metadata) {
  if (std::ranges::all_of(metadata, &Reorientation::is_identity, &ImageMetadata::reorientation)) return;
  auto boxes = read_boxes(manifest);
  Strings box_cells = manifest.get_column_or_blank(columns::boxes);
  Strings masks = manifest.get_column_or_blank(columns::mask);
  for (size_t row = 0; row < manifest.size(); ++row) {
    if (metadata[row].reorientation.is_identity()) continue;
    for (Box& box : boxes[row]) box = to_standard_orientation(box, metadata[row]);
    box_cells[row] = format_boxes(boxes[row]);
    masks[row].clear();
  }
  if (manifest.has_column(columns::boxes)) manifest.set_column(columns::boxes, std::move(box_cells));
  if (manifest.has_column(columns::mask)) manifest.set_column(columns::mask, std::move(masks));
}

// Throws if `directory` contains other files, since a loader of class directories would silently include them.
void require_only_export_files(const fs::path& directory, const Paths& output_files, const fs::path& manifest_file) {
  std::set<fs::path> expected_files(output_files.begin(), output_files.end());
  if (fs::exists(output_files.front())) expected_files.insert(manifest_file);
  for (const fs::path& file : list_files(resolve_path(directory))) {
    if (expected_files.contains(file)) continue;
    throw InputError("{} contains {}, which is not part of this export; choose an empty directory", directory.string(),
                     file.filename().string());
  }
}

}  // namespace

std::vector<OutputSpec> list_export_outputs(const ExportOptions& options) {
  return {describe_export_output(options.output_directory)};
}

Table run_export(const ExportOptions& options) {
  Table manifest = read_manifest(options.manifest_file);
  const Paths source_files = get_image_paths(manifest);
  const Paths output_files = plan_export_files(manifest, options);
  const fs::path manifest_file = resolve_path(options.output_directory) / "manifest.csv";
  check_distinct_output_files(output_files);
  require_only_export_files(options.output_directory, output_files, manifest_file);

  // Decoding is much faster than PNG encoding, so a first pass finds unreadable files before anything is written.
  std::vector<ImageMetadata> metadata(source_files.size());
  report_unreadable_images(
      manifest,
      for_each_image(source_files.size(), [&](size_t i) { metadata[i] = read_image(source_files[i]).metadata; }), false,
      "");
  reorient_regions(manifest, metadata);
  write_images(output_files,
               [&](size_t i) { return render_image_to_png(read_image(source_files[i]), options.image_size); });
  manifest.set_column(columns::path, Strings(output_files.begin(), output_files.end()));
  if (options.image_size) manifest.remove_column(columns::boxes);  // their coordinates refer to the original size
  write_file(manifest_file, format_manifest(manifest_file, manifest));
  return manifest;
}

}  // namespace cxrsev
