// Reads lung masks and rasterizes boxes as binary masks that cover the whole image: 255 inside and 0 outside.
#pragma once

#include "cxrsev/formats/tables/boxes.hpp"
#include "cxrsev/imaging/image.hpp"

namespace cxrsev {

// Returns, for each id, the file under `directory` named ID_mask or else ID, or an empty string. Throws InputError if
// no id has a mask.
Strings find_masks(const fs::path& directory, const Strings& ids);

// Increment this whenever mask decoding changes, to invalidate cached masks.
constexpr int mask_version = 1;

// Decodes a mask in its stored orientation. The result does not depend on the images' rendering version.
Image decode_mask(std::string_view bytes, const fs::path& file);

// Returns a binary mask of shape [height, width], oriented like the decoded image that `image_metadata` describes. An
// all-black file gives an empty mask. `file` is used only in error messages.
Pixels render_mask(Image mask, const fs::path& file, const ImageMetadata& image_metadata, int height, int width);
Pixels read_mask(const fs::path& file, const ImageMetadata& image_metadata, int height, int width);

// Returns a square mask of `image_size`. Throws InputError if it is empty.
Pixels read_nonempty_mask(const fs::path& file, const ImageMetadata& image_metadata, int image_size);

bool is_empty_mask(const Pixels& mask);
double compute_lung_fraction(const Pixels& mask);

// Returns why `mask` is implausible for two lungs, or an empty string.
std::string find_mask_defect(const Pixels& mask, int width);

// Logs one warning per distinct defect, with the affected ids. Throws InputError if there are several masks and all are
// empty.
void report_mask_defects(const Strings& ids, const Strings& defects);

struct ZoneCrop {
  Pixels pixels;
  int columns = 0;  // the width in pixels
};

// Crops `pixels` to the bounding box of `mask`, and divides it into `zone_count` equal horizontal bands, top first. An
// empty mask selects the whole image.
std::vector<ZoneCrop> crop_lung_zones(const Pixels& pixels, const Pixels& mask, int width);

// Throws InputError if a box is centered outside the image in `image_file`, or is at most 1 pixel in size.
void require_boxes_within_image(const std::vector<Box>& boxes, const fs::path& image_file);

// Returns a square mask of `image_size`, in standard orientation. `boxes` are in the file's stored coordinates.
Pixels render_box_mask(const std::vector<Box>& boxes, const ImageMetadata& metadata, int image_size);

}  // namespace cxrsev
