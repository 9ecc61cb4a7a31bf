// Maps stored values to display intensities: the modality transform, one VOI transform, then polarity (DICOM PS3.3,
// C.11).
#include <algorithm>
#include <cmath>
#include <functional>

#include "cxrsev/core/error.hpp"
#include "dicom.hpp"

namespace cxrsev {
namespace {

using VoiTransform = std::function<double(double)>;

constexpr double lung_window_center = -600;
constexpr double lung_window_width = 1500;

struct DicomLookupTable {
  int first_input = 0;
  double max_output = 0;
  std::vector<uint16_t> entries;

  double operator()(double input) const {
    const double index = std::clamp(input - first_input, 0.0, static_cast<double>(entries.size() - 1));
    return entries[static_cast<size_t>(index)];
  }
};

// LUTDescriptor may have the value representation US or SS.
uint16_t read_lut_descriptor_word(DcmItem& item, unsigned long index) {
  Uint16 unsigned_word = 0;
  Sint16 signed_word = 0;
  if (item.findAndGetUint16(DCM_LUTDescriptor, unsigned_word, index).good()) return unsigned_word;
  if (item.findAndGetSint16(DCM_LUTDescriptor, signed_word, index).good()) return signed_word;
  throw InputError("a lookup table has no usable LUTDescriptor (0028,3002)");
}

// Returns the first item of `sequence` that has LUTData, or null. Some writers emit empty items in place of no LUT.
DcmItem* find_lut_item(DcmItem& dataset, const DcmTagKey& sequence) {
  DcmItem* item = nullptr;
  for (long index = 0; dataset.findAndGetSequenceItem(sequence, item, index).good(); ++index) {
    if (item->tagExistsWithValue(DCM_LUTData)) return item;
  }
  return nullptr;
}

std::optional<DicomLookupTable> read_dicom_lut(DcmItem& dataset, const DcmTagKey& sequence, bool is_input_signed) {
  DcmItem* item = find_lut_item(dataset, sequence);
  if (item == nullptr) return std::nullopt;
  const size_t entry_count = read_lut_descriptor_word(*item, 0) == 0 ? 65536 : read_lut_descriptor_word(*item, 0);
  const uint16_t first_input = read_lut_descriptor_word(*item, 1);
  const int bit_depth = std::clamp<int>(read_lut_descriptor_word(*item, 2), 1, 16);
  DicomLookupTable table{.first_input = is_input_signed ? static_cast<int16_t>(first_input) : first_input,
                         .max_output = (1 << bit_depth) - 1.0,
                         .entries = {}};

  const Uint16* words = nullptr;
  unsigned long word_count = 0;
  item->findAndGetUint16Array(DCM_LUTData, words, &word_count);
  if (word_count >= entry_count) {
    table.entries.assign(words, words + entry_count);
  } else if (bit_depth <= 8 && 2 * word_count >= entry_count) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(words);
    table.entries.assign(bytes, bytes + entry_count);
  } else {
    throw InputError("LUTData (0028,3006) has {} of its {} entries", word_count, entry_count);
  }
  table.max_output = std::max<double>(table.max_output, std::ranges::max(table.entries));
  return table;
}

// The output of each VOI transform is from 0 to 1, once clamped.
VoiTransform create_ramp_transform(double low, double high) {
  return [=](double value) { return value <= low ? 0 : (value - low) / std::max(high - low, 1e-30); };
}

VoiTransform create_window_transform(double center, double width, const std::string& function) {
  if (function == "SIGMOID") return [=](double value) { return 1 / (1 + std::exp(-4 * (value - center) / width)); };
  return create_ramp_transform(center - width / 2, center + width / 2 - (function == "LINEAR_EXACT" ? 0 : 1));
}

// Zeroes the bins of hot pixels. `histogram` is indexed by code.
void remove_outliers(std::vector<uint32_t>& histogram, bool is_signed) {
  // Swapping the halves converts between two's complement order and ascending order.
  const auto half_size = static_cast<ptrdiff_t>(is_signed ? histogram.size() / 2 : 0);
  std::ranges::rotate(histogram, histogram.begin() + half_size);
  const std::span bins(std::ranges::find_if(histogram, std::identity()), histogram.end());
  if (!bins.empty()) std::ranges::fill(bins.subspan(find_max_inlier(bins) + 1), 0);
  std::ranges::rotate(histogram, histogram.begin() + half_size);
}

// Returns the codes from PixelPaddingValue to PixelPaddingRangeLimit. `read_value` reads either attribute.
template <class ReadValue>
std::vector<int> find_padding_codes(DcmDataset& dataset, const Image& image, ReadValue read_value) {
  const std::optional<double> padding = read_value(dataset, DCM_PixelPaddingValue, image);
  const std::optional<double> range_limit = read_value(dataset, DCM_PixelPaddingRangeLimit, image);
  if (!padding) return {};
  const double limit = range_limit.value_or(*padding);
  std::vector<int> codes;
  for (int code = 0; code < 1 << image.metadata.bits_stored; ++code) {
    const int value = image.get_stored_value(code);
    if (value >= std::min(*padding, limit) && value <= std::max(*padding, limit)) codes.push_back(code);
  }
  return codes;
}

// Returns a padding attribute truncated to the stored bits. Unlike read_padding_value(), this maps an out-of-range
// value to a valid code. The min-max transform of every existing rendering version depends on that.
std::optional<double> read_truncated_padding_value(DcmDataset& dataset, const DcmTagKey& tag, const Image& image) {
  const std::optional<double> value = read_dicom_number(dataset, tag);
  if (!value) return std::nullopt;
  const int code_mask = (1 << image.metadata.bits_stored) - 1;
  return image.get_stored_value(static_cast<int>(std::clamp(*value, -1e6, 1e6)) & code_mask);
}

// Returns a ramp from the minimum to the maximum value, excluding padding, pixels behind a shutter and outliers.
VoiTransform create_min_max_transform(DcmDataset& dataset, const Image& image, const std::vector<double>& values,
                                      int rendering_version) {
  std::vector<uint32_t> histogram(values.size());
  for (size_t i = 0; i < image.pixel_codes.size(); ++i) {
    if (image.shutter_mask.empty() || image.shutter_mask[i] == 0) ++histogram[image.pixel_codes[i]];
  }

  for (const int code : find_padding_codes(dataset, image, read_truncated_padding_value)) histogram[code] = 0;
  if (rendering_version >= 2) remove_outliers(histogram, image.metadata.is_signed);

  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (size_t code = 0; code < values.size(); ++code) {
    if (histogram[code] == 0) continue;
    low = std::min(low, values[code]);
    high = std::max(high, values[code]);
  }
  return create_ramp_transform(low, high);
}

std::vector<double> compute_modality_values(DcmDataset& dataset, const Image& image) {
  const auto table = read_dicom_lut(dataset, DCM_ModalityLUTSequence, image.metadata.is_signed);
  DcmItem& rescale_item = find_functional_group(dataset, DCM_PixelValueTransformationSequence);
  const double slope = read_dicom_number(rescale_item, DCM_RescaleSlope).value_or(1);
  const double intercept = read_dicom_number(rescale_item, DCM_RescaleIntercept).value_or(0);
  if (slope == 0 || std::abs(slope) > 1e30 || std::abs(intercept) > 1e30) {
    throw InputError(
        "RescaleSlope {} and RescaleIntercept {} are invalid; expected a nonzero slope and magnitudes of at most 1e30",
        slope, intercept);
  }
  std::vector<double> values(size_t{1} << image.metadata.bits_stored);
  for (size_t code = 0; code < values.size(); ++code) {
    const int stored_value = image.get_stored_value(static_cast<int>(code));
    values[code] = table ? (*table)(stored_value) : slope * stored_value + intercept;
  }
  return values;
}

struct VoiSelection {
  VoiTransform transform;
  std::string description;
};

VoiSelection select_voi_transform(DcmDataset& dataset, const Image& image, const std::vector<double>& values,
                                  int rendering_version) {
  const ImageMetadata& metadata = image.metadata;
  const auto [min_value, max_value] = std::ranges::minmax(values);
  VoiSelection full_range_selection{create_ramp_transform(min_value, max_value),
                                    fmt::format("full {}-bit range", metadata.bits_stored)};
  if (!metadata.photometric.starts_with("MONOCHROME")) return full_range_selection;
  // An 8-bit screenshot of a CT is not in Hounsfield units.
  if (metadata.modality == "CT" && min_value < lung_window_center)
    return {create_window_transform(lung_window_center, lung_window_width, ""), "lung window"};

  DcmItem& voi_item = find_functional_group(dataset, DCM_FrameVOILUTSequence);
  if (const auto table = read_dicom_lut(voi_item, DCM_VOILUTSequence, min_value < 0)) {
    return {[lookup = *table](double value) { return lookup(value) / lookup.max_output; }, "VOI LUT"};
  }
  const auto center = read_dicom_number(voi_item, DCM_WindowCenter);
  const double width = read_dicom_number(voi_item, DCM_WindowWidth).value_or(0);
  if (center && width > 0) {
    return {create_window_transform(*center, width, read_dicom_text(voi_item, DCM_VOILUTFunction)),
            fmt::format("window {}/{}", *center, width)};
  }
  if (metadata.bits_stored <= 8) return full_range_selection;
  return {create_min_max_transform(dataset, image, values, rendering_version), "lowest to highest value"};
}

// Returns a padding attribute as a stored value. Writers often use US for a signed value, or SS for an unsigned one.
std::optional<double> read_padding_value(DcmDataset& dataset, const DcmTagKey& tag, const Image& image) {
  const ImageMetadata& metadata = image.metadata;
  const std::vector<double> numbers = read_dicom_numbers(dataset, tag);
  if (numbers.empty()) return std::nullopt;
  const double value = numbers.front();
  if (!metadata.is_signed) return value < 0 ? value + 65536 : value;
  for (const int code_count : {1 << metadata.bits_stored, 65536}) {
    if (2 * value >= code_count && value < code_count) return value - code_count;
  }
  return value;
}

// Padding is not part of the image (PS3.3, C.7.5.1.1.2), so neither the VOI transform nor the polarity applies to it.
void set_padding_to_black(DcmDataset& dataset, Image& image) {
  if (!image.metadata.photometric.starts_with("MONOCHROME")) return;
  for (const int code : find_padding_codes(dataset, image, read_padding_value)) image.display_lut[code] = 0;
}

}  // namespace

void build_dicom_display_lut(DcmDataset& dataset, Image& image, int rendering_version) {
  const std::vector<double> values = compute_modality_values(dataset, image);
  const auto [voi_transform, description] = select_voi_transform(dataset, image, values, rendering_version);
  // PresentationLUTShape only restates the polarity, and is incorrect in some files.
  const bool is_inverted = image.metadata.photometric == "MONOCHROME1";
  image.transform_description = description + (is_inverted ? ", inverted" : "");
  for (const double value : values) {
    const double level = std::clamp(voi_transform(value), 0.0, 1.0);
    image.display_lut.push_back(static_cast<float>(255 * (is_inverted ? 1 - level : level)));
  }
  if (rendering_version >= 2) set_padding_to_black(dataset, image);
}

}  // namespace cxrsev
