#include "cxrsev/cohort/regions.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/artifacts/zone_embeddings.hpp"

namespace cxrsev {

namespace {

constexpr const char* empty_mask_defect = "empty";

Pixels binarize_mask_image(Image image, const fs::path& file, int height, int width) {
  constexpr size_t max_label_count = 8;

  std::vector<bool> is_code_used(image.display_lut.size());
  for (const uint16_t code : image.pixel_codes) is_code_used[code] = true;
  std::set<float> intensities;
  for (size_t code = 0; code < is_code_used.size(); ++code) {
    if (is_code_used[code]) intensities.insert(image.display_lut[code]);
  }
  if (intensities.size() < 2 && *intensities.begin() > 0) {
    throw InputError(
        "the mask {} has a constant intensity; its lungs must be brighter than the rest, and transparency is not read",
        file.string());
  }
  // Up to `max_label_count` distinct intensities are treated as labels, such as one per lung, and the lowest is the
  // background. More indicate a blurred edge or probabilities, which are thresholded at the midpoint of their range.
  const float threshold =
      intensities.size() <= max_label_count ? *intensities.begin() : (*intensities.begin() + *intensities.rbegin()) / 2;
  for (float& intensity : image.display_lut) intensity = intensity > threshold ? 255 : 0;
  Pixels mask = render_image(image, height, width);
  for (uint8_t& pixel : mask) pixel = pixel > 127 ? 255 : 0;
  return mask;
}

}  // namespace

Strings find_masks(const fs::path& directory, const Strings& ids) {
  std::set<std::string> available_names;
  for (const fs::path& file : list_image_files(directory)) available_names.insert(get_image_id(file));
  Strings names;
  Strings matched_names;
  for (const std::string& id : ids) {
    names.push_back(available_names.contains(id + "_mask") ? id + "_mask" : id);
    if (available_names.contains(names.back())) matched_names.push_back(names.back());
  }
  if (matched_names.empty())
    throw InputError("{} has no mask named after any of the images: {}", directory.string(), join_truncated(ids));
  if (matched_names.size() < ids.size())
    log_warning("{} of the {} images have no mask in {}", ids.size() - matched_names.size(), ids.size(),
                directory.string());
  const Paths mask_files = find_images_by_id(directory, matched_names);
  auto next_file = mask_files.begin();
  Strings masks;
  for (const std::string& name : names) masks.push_back(available_names.contains(name) ? next_file++->string() : "");
  return masks;
}

Image decode_mask(std::string_view bytes, const fs::path& file) {
  return decode_image(bytes, file, /*rendering_version=*/1);
}

Pixels render_mask(Image mask, const fs::path& file, const ImageMetadata& image_metadata, int height, int width) {
  if (image_metadata.reorientation.transpose) std::swap(height, width);
  return to_standard_orientation(binarize_mask_image(std::move(mask), file, height, width), width, image_metadata);
}

Pixels read_mask(const fs::path& file, const ImageMetadata& image_metadata, int height, int width) {
  return render_mask(decode_mask(read_image_bytes(file), file), file, image_metadata, height, width);
}

Pixels read_nonempty_mask(const fs::path& file, const ImageMetadata& image_metadata, int image_size) {
  Pixels mask = read_mask(file, image_metadata, image_size, image_size);
  if (is_empty_mask(mask))
    throw InputError("the mask {} is empty; its lungs must be brighter than the rest, and transparency is not read",
                     file.string());
  return mask;
}

bool is_empty_mask(const Pixels& mask) { return compute_lung_fraction(mask) == 0; }

double compute_lung_fraction(const Pixels& mask) {
  return static_cast<double>(std::ranges::count(mask, 255)) / static_cast<double>(mask.size());
}

std::string find_mask_defect(const Pixels& mask, int width) {
  const double lung_fraction = compute_lung_fraction(mask);
  if (lung_fraction == 0) return empty_mask_defect;
  if (lung_fraction < 0.05) return "under 5% of the image";
  if (lung_fraction > 0.6) return "over 60% of the image, or inverted";
  std::array<double, 2> half_sums{};
  for (auto row = mask.begin(); row != mask.end(); row += width) {
    half_sums[0] += std::reduce(row, row + width / 2, 0);
    half_sums[1] += std::reduce(row + width / 2, row + width, 0);
  }
  return std::ranges::min(half_sums) < 0.15 * (half_sums[0] + half_sums[1]) ? "nearly all on one side" : "";
}

void report_mask_defects(const Strings& ids, const Strings& defects) {
  std::map<std::string, Strings> ids_by_defect;
  for (size_t i = 0; i < ids.size(); ++i) ids_by_defect[defects[i]].push_back(ids[i]);
  ids_by_defect.erase("");
  for (const auto& [defect, affected_ids] : ids_by_defect) {
    if (defect == empty_mask_defect && affected_ids.size() == ids.size() && ids.size() > 1)
      throw InputError("every lung mask is empty; lungs must be brighter than the rest, and transparency is not read");
    log_warning("{} of {} lung masks are {}: {}", affected_ids.size(), ids.size(), defect,
                join_truncated(affected_ids));
  }
}

std::vector<ZoneCrop> crop_lung_zones(const Pixels& pixels, const Pixels& mask, int width) {
  const bool uses_whole_image = is_empty_mask(mask);
  const int height = static_cast<int>(pixels.size()) / width;
  int top = height;
  int bottom = 0;
  int left = width;
  int right = 0;
  for (int index = 0; index < height * width; ++index) {
    if (!uses_whole_image && mask[index] == 0) continue;
    top = std::min(top, index / width);
    bottom = index / width + 1;
    left = std::min(left, index % width);
    right = std::max(right, index % width + 1);
  }
  std::vector<ZoneCrop> zones(zone_count, {.columns = right - left});
  for (int zone = 0; zone < zone_count; ++zone) {
    const int first_row = top + zone * (bottom - top) / zone_count;
    for (int row = first_row; row == first_row || row < top + (zone + 1) * (bottom - top) / zone_count; ++row) {
      std::copy_n(&pixels[static_cast<size_t>(row) * width + left], right - left,
                  std::back_inserter(zones[zone].pixels));
    }
  }
  return zones;
}

void require_boxes_within_image(const std::vector<Box>& boxes, const fs::path& image_file) {
  if (boxes.empty()) return;
  const ImageMetadata metadata = read_image_metadata(image_file);
  const int height = metadata.get_stored_rows();
  const int width = metadata.get_stored_columns();
  for (const Box& box : boxes) {
    if (box.x + box.width / 2 < width && box.y + box.height / 2 < height && std::max(box.width, box.height) > 1)
      continue;
    throw InputError("the box {} {} {} {} is outside the {} x {} pixels of {}; the image may have been resized", box.x,
                     box.y, box.width, box.height, width, height, image_file.string());
  }
}

Pixels render_box_mask(const std::vector<Box>& boxes, const ImageMetadata& metadata, int image_size) {
  std::vector<Box> standard_boxes;
  for (const Box& box : boxes) standard_boxes.push_back(to_standard_orientation(box, metadata));
  Pixels mask;
  for (int row = 0; row < image_size; ++row) {
    const double y = (row + 0.5) * metadata.rows / image_size;
    for (int column = 0; column < image_size; ++column) {
      const double x = (column + 0.5) * metadata.columns / image_size;
      const auto contains_point = [&](const Box& box) {
        return x >= box.x && x < box.x + box.width && y >= box.y && y < box.y + box.height;
      };
      mask.push_back(std::ranges::any_of(standard_boxes, contains_point) ? 255 : 0);
    }
  }
  return mask;
}

}  // namespace cxrsev
