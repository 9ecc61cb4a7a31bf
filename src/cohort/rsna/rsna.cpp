#include "cxrsev/cohort/rsna.hpp"

#include <algorithm>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/metadata.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "labels.hpp"

namespace cxrsev {
namespace {

struct AnnotationFrameSize {
  double width = area_reference_image_size;
  double height = area_reference_image_size;
};

// Returns the size of the image that was annotated. `metadata` is null if there are no image files.
AnnotationFrameSize get_annotation_frame_size(const RsnaOptions& options, const ImageMetadata* metadata,
                                              const std::string& id) {
  if (options.source_size) return {1.0 * *options.source_size, 1.0 * *options.source_size};
  if (metadata == nullptr) return {};
  if (metadata->format != "dicom" &&
      (metadata->rows != area_reference_image_size || metadata->columns != area_reference_image_size)) {
    throw InputError(
        "'{}' is a converted image of {} x {}, so the scale of its boxes is unknown; pass --source-size with the size "
        "of the annotated images (1024 for RSNA)",
        id, metadata->columns, metadata->rows);
  }
  return {1.0 * metadata->get_stored_columns(), 1.0 * metadata->get_stored_rows()};
}

// Adds `area`, scaled to `area_reference_image_size`, and `boxes`, in the pixel coordinates of each image file.
void add_extent_columns(Table& manifest, const std::vector<RsnaAnnotation>& images,
                        const std::vector<ImageMetadata>& metadata, const RsnaOptions& options) {
  OptionalNumbers areas;
  Strings boxes;
  ValidationErrors errors;
  for (size_t i = 0; i < images.size(); ++i) {
    double area = 0;
    std::vector<Box> file_boxes;
    for (const Box& box : images[i].source_boxes) {
      const AnnotationFrameSize source_frame =
          get_annotation_frame_size(options, metadata.empty() ? nullptr : &metadata[i], images[i].id);
      const AnnotationFrameSize file_frame =
          metadata.empty()
              ? source_frame
              : AnnotationFrameSize{1.0 * metadata[i].get_stored_columns(), 1.0 * metadata[i].get_stored_rows()};
      if (box.x + box.width > source_frame.width + 1 || box.y + box.height > source_frame.height + 1) {
        errors.add("{}: a box of '{}' reaches ({}, {}), outside its {} x {} image; see --source-size",
                   options.labels_file.string(), images[i].id, box.x + box.width, box.y + box.height,
                   source_frame.width, source_frame.height);
      }
      area += box.width * box.height * (area_reference_image_size / source_frame.width) *
              (area_reference_image_size / source_frame.height);
      const double x_scale = file_frame.width / source_frame.width;
      const double y_scale = file_frame.height / source_frame.height;
      file_boxes.push_back({box.x * x_scale, box.y * y_scale, box.width * x_scale, box.height * y_scale});
    }
    areas.emplace_back(area);
    boxes.push_back(format_boxes(file_boxes));
  }
  errors.throw_if_any();
  manifest.set_column(columns::area, areas);
  manifest.set_column(columns::boxes, std::move(boxes));
}

Strings get_rsna_image_ids(const std::vector<RsnaAnnotation>& images) {
  Strings ids;
  for (const RsnaAnnotation& image : images) ids.push_back(image.id);
  return ids;
}

// Sets each image's `file`, and returns the number of missing files. Erases the images without a file if
// `options.skip_missing` is set; otherwise throws InputError unless they are all `not_normal`.
size_t assign_image_files(const RsnaOptions& options, std::vector<RsnaAnnotation>& images) {
  const std::string directory = options.image_directory.string();
  const Paths files = match_images_by_id(options.image_directory, get_rsna_image_ids(images));
  Strings required_ids;
  size_t missing_count = 0;
  for (size_t i = 0; i < images.size(); ++i) {
    images[i].file = files[i];
    if (!files[i].empty()) continue;
    ++missing_count;
    if (images[i].label != not_normal_label) required_ids.push_back(images[i].id);
  }
  if (missing_count == images.size()) {
    throw InputError("--images {} has none of the {} labeled images; expected files named by id, such as '{}.png'",
                     directory, images.size(), images.front().id);
  }
  if (options.skip_missing) {
    std::erase_if(images, [](const RsnaAnnotation& image) { return image.file.empty(); });
  } else if (!required_ids.empty()) {
    throw InputError(
        "--images {} has no file for {} of the {} labeled images: {}\n--skip-missing continues without them", directory,
        required_ids.size(), images.size(), join_truncated(required_ids));
  }
  return missing_count;
}

}  // namespace

RsnaCohort read_rsna_cohort(const RsnaOptions& options) {
  std::vector<RsnaAnnotation> images = read_rsna_labels(options.labels_file);
  RsnaCohort cohort;
  cohort.class_info_file =
      options.class_info_file.empty() ? find_class_info_file(options.labels_file) : options.class_info_file;
  if (cohort.class_info_file.empty()) {
    log_warning(
        "there is no class file next to the label file, so images with no opacity are 'negative', not 'normal'; "
        "pass its path with --class-info");
  } else {
    apply_rsna_classes(cohort.class_info_file, images);
  }

  // The metadata file is read first, so that an invalid one fails before thousands of headers are read.
  const Table patient_metadata = options.metadata_file.empty() ? Table() : read_patient_metadata(options.metadata_file);
  if (!options.image_directory.empty()) cohort.missing_count = assign_image_files(options, images);

  Strings labels;
  Strings paths;
  for (const RsnaAnnotation& image : images) {
    paths.push_back(image.file);
    labels.push_back(image.label);
    cohort.positive_count += image.source_boxes.empty() ? 0 : 1;
    cohort.box_count += image.source_boxes.size();
  }
  Table& manifest = cohort.manifest;
  manifest.set_column(columns::id, get_rsna_image_ids(images));
  manifest.set_column(columns::label, std::move(labels));

  std::vector<ImageMetadata> metadata;
  if (!options.image_directory.empty()) {
    manifest.set_column(columns::path, std::move(paths));
    metadata = read_all_image_metadata(manifest);
    add_header_columns(manifest, metadata);
  }
  if (!options.metadata_file.empty()) join_patient_metadata(manifest, patient_metadata);
  add_extent_columns(manifest, images, metadata, options);
  return cohort;
}

}  // namespace cxrsev
