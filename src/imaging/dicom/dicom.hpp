// Declares the stages that decode a DICOM data set.
#pragma once

#include <dcmtk/dcmdata/dcdatset.h>
#include <dcmtk/dcmdata/dcdeftag.h>

#include <optional>
#include <string>

#include "imaging/decoders.hpp"

namespace cxrsev {

// Registers DCMTK's decoders once, and checks its dictionary. Call this before any other use of DCMTK.
void initialize_dcmtk();

// These return an attribute's first value, or an empty result if it is absent.
std::string read_dicom_text(DcmItem& item, const DcmTagKey& tag);
std::optional<double> read_dicom_number(DcmItem& item, const DcmTagKey& tag);
// Returns all of an attribute's values, or none if it is absent or any of them is not a number.
std::vector<double> read_dicom_numbers(DcmItem& item, const DcmTagKey& tag);
// Returns the first frame's item of the functional group `macro` in an enhanced multi-frame file, else `dataset`.
DcmItem& find_functional_group(DcmDataset& dataset, const DcmTagKey& macro);

std::string read_view_position(DcmDataset& dataset);
std::string read_body_part(DcmDataset& dataset);
// Returns the identity for a lateral `view`, and if PatientOrientation is absent, invalid or not in the frontal plane.
Reorientation read_reorientation(DcmDataset& dataset, const std::string& view);

// The following stages run in this order, while `image` is in stored orientation.

// Sets `channel_count` and `pixel_codes` from the first frame. Increases `metadata.bits_stored` if a compressed stream
// exceeds it.
void read_dicom_pixels(DcmDataset& dataset, Image& image, int rendering_version);
// Returns the value of Image::shutter_mask. Ignores a shape that is invalid or hides every pixel.
Pixels read_shutter_mask(DcmDataset& dataset, int height, int width);
// Sets `display_lut` and `transform_description`.
void build_dicom_display_lut(DcmDataset& dataset, Image& image, int rendering_version);

}  // namespace cxrsev
