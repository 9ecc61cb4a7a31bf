#include "dicom.hpp"

#include <dcmtk/dcmdata/dcdict.h>
#include <dcmtk/dcmdata/dcfilefo.h>
#include <dcmtk/dcmdata/dcistrmb.h>
#include <dcmtk/dcmdata/dcistrmf.h>
#include <dcmtk/dcmdata/dcrledrg.h>
#include <dcmtk/dcmjpeg/djdecode.h>
#include <dcmtk/dcmjpls/djdecode.h>
#include <dcmtk/oflog/oflog.h>
#include <dcmtk/ofstd/ofsha256.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <mutex>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/text.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

// DCMTK parses nested sequences recursively and has no depth limit, so a corrupt file could overflow the stack. It
// checks status() at each level, and this stream fails there once the parser has used `max_stack_bytes`.
template <class Stream>
class DepthLimitedStream : public Stream {
 public:
  using Stream::Stream;

  OFCondition status() const override {
    if (initial_stack_address_ < get_stack_address() + max_stack_bytes) return Stream::status();
    return makeOFCondition(OFM_dcmdata, EC_CorruptedData.theCode, OF_error, "sequences are nested too deeply");
  }

 private:
  static constexpr uintptr_t max_stack_bytes = 512 * 1024;
  static uintptr_t get_stack_address() { return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)); }

  uintptr_t initial_stack_address_ = get_stack_address();
};

// Parses `stream` into `file`. `bytes` holds at least the stream's first few hundred bytes, to check the format.
void parse_dicom_stream(std::string_view bytes, DcmInputStream& stream, DcmFileFormat& file) {
  initialize_dcmtk();
  if (bytes.empty()) throw InputError("the file is empty");
  const bool has_preamble = bytes.size() >= 132 && bytes.substr(128, 4) == "DICM";
  // Without a preamble, a data set starts with an element of group 2 or 8, in either byte order.
  const bool starts_as_dicom =
      bytes.size() >= 2 && (bytes[0] == 0 || bytes[1] == 0) && (bytes[0] + bytes[1] == 2 || bytes[0] + bytes[1] == 8);
  if (!has_preamble && !starts_as_dicom) throw InputError("the file is not a DICOM, JPEG, PNG, TIFF or BMP image");

  file.transferInit();
  const OFCondition status = file.read(stream);
  file.transferEnd();
  if (status.bad()) throw InputError("the DICOM file is corrupt or truncated ({})", status.text());
}

std::string find_dicom_exclusion_reason(DcmDataset& dataset) {
  if (read_dicom_text(dataset, DCM_PresentationIntentType) == "FOR PROCESSING")
    return "raw detector data (PresentationIntentType FOR PROCESSING)";
  return read_dicom_text(dataset, DCM_Modality) == "DOC" ? "a scanned document (Modality DOC)" : "";
}

int read_dicom_integer(DcmItem& item, const DcmTagKey& tag, double default_value) {
  return static_cast<int>(std::clamp(read_dicom_number(item, tag).value_or(default_value), 0.0, 1e9));
}

ImageMetadata read_dicom_metadata(DcmDataset& dataset) {
  if (!dataset.tagExists(DCM_PixelData)) {
    throw InputError("the DICOM file is not an image: it has no PixelData (7FE0,0010)");
  }
  ImageMetadata metadata{.format = "dicom",
                         .rows = read_dicom_integer(dataset, DCM_Rows, 0),
                         .columns = read_dicom_integer(dataset, DCM_Columns, 0),
                         .frame_count = read_dicom_integer(dataset, DCM_NumberOfFrames, 1),
                         .bits_stored = read_dicom_integer(dataset, DCM_BitsStored, 0),
                         .is_signed = read_dicom_integer(dataset, DCM_PixelRepresentation, 0) == 1,
                         .transfer_syntax = DcmXfer(dataset.getOriginalXfer()).getXferID(),
                         .photometric = read_dicom_text(dataset, DCM_PhotometricInterpretation),
                         .modality = read_dicom_text(dataset, DCM_Modality),
                         .view = read_view_position(dataset),
                         .sex = read_dicom_text(dataset, DCM_PatientSex),
                         .age = parse_age(read_dicom_text(dataset, DCM_PatientAge)),
                         .body_part = read_body_part(dataset)};
  check_image_size(metadata.rows, metadata.columns);
  return metadata;
}

// Sets `metadata.reorientation`, and changes `rows` and `columns` from the stored size to the reoriented size.
void reorient_metadata(DcmDataset& dataset, ImageMetadata& metadata, int rendering_version) {
  if (rendering_version >= 2) metadata.reorientation = read_reorientation(dataset, metadata.view);
  if (metadata.reorientation.transpose) std::swap(metadata.rows, metadata.columns);
}

std::string format_geometric_steps(const Image& image) {
  const Reorientation& reorientation = image.metadata.reorientation;
  return fmt::format("{}{}{}{}", image.shutter_mask.empty() ? "" : ", shutter",
                     reorientation.transpose ? ", transposed" : "",
                     reorientation.flip_horizontal ? ", flipped horizontally" : "",
                     reorientation.flip_vertical ? ", flipped vertically" : "");
}

}  // namespace

void initialize_dcmtk() {
  static std::once_flag once;
  std::call_once(once, [] {
    // DCMTK's warnings quote attribute values, which may identify a patient.
    OFLog::configure(OFLogger::OFF_LOG_LEVEL);
    // Only the standard dictionary is needed, so a path set by another installation is ignored.
    unsetenv("DCMDICTPATH");
    // DCMTK's built-in path is invalid once its libraries are copied elsewhere, as scripts/gpu-check does.
    if (const fs::path dictionary = get_installed_data_directory() / "dicom.dic"; fs::exists(dictionary))
      setenv("DCMDICTPATH", dictionary.c_str(), /*replace=*/1);
    DJDecoderRegistration::registerCodecs();
    DJLSDecoderRegistration::registerCodecs();
    DcmRLEDecoderRegistration::registerCodecs();
  });
  if (!dcmDataDict.isDictionaryLoaded()) {
    throw Failure("DCMTK cannot load its DICOM dictionary; reinstall the environment that cxrsev was built in");
  }
}

std::string read_dicom_text(DcmItem& item, const DcmTagKey& tag) {
  OFString value;
  item.findAndGetOFString(tag, value);
  return std::string(trim(value.c_str()));
}

std::optional<double> read_dicom_number(DcmItem& item, const DcmTagKey& tag) {
  const std::string text = read_dicom_text(item, tag);
  const auto number = parse_number(text);
  if (!number && !text.empty()) throw InputError("{} is '{}', which is not a number", DcmTag(tag).getTagName(), text);
  return number;
}

std::vector<double> read_dicom_numbers(DcmItem& item, const DcmTagKey& tag) {
  OFString text;
  item.findAndGetOFStringArray(tag, text);
  std::vector<double> numbers;
  for (const std::string& value : split_text(text.c_str(), '\\')) {
    const auto number = parse_number(trim(value));
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

DcmItem& find_functional_group(DcmDataset& dataset, const DcmTagKey& macro) {
  for (const DcmTagKey& groups : {DCM_PerFrameFunctionalGroupsSequence, DCM_SharedFunctionalGroupsSequence}) {
    DcmItem* group = nullptr;
    DcmItem* item = nullptr;
    if (dataset.findAndGetSequenceItem(groups, group).good() && group->findAndGetSequenceItem(macro, item).good()) {
      return *item;
    }
  }
  return dataset;
}

ImageHeader read_dicom_header(const fs::path& path, std::string_view prefix, int rendering_version) {
  DcmFileFormat file;
  DepthLimitedStream<DcmInputFileStream> stream(path.c_str());
  parse_dicom_stream(prefix, stream, file);
  // The tags are cached, since a lookup by name scans the whole dictionary.
  static const auto tags = [] {
    std::map<std::string, DcmTag> tags_by_name;
    for (const std::string& name : dicom_identifier_names) DcmTag::findTagFromName(name.c_str(), tags_by_name[name]);
    return tags_by_name;
  }();
  ImageHeader header{.metadata = read_dicom_metadata(*file.getDataset()),
                     .identifiers = {},
                     .exclusion_reason = find_dicom_exclusion_reason(*file.getDataset())};
  reorient_metadata(*file.getDataset(), header.metadata, rendering_version);
  for (const auto& [name, tag] : tags) header.identifiers[name] = read_dicom_text(*file.getDataset(), tag);
  return header;
}

std::string compute_pseudonym(const std::string& salt, const std::string& patient_id) {
  const std::string text = salt + '\n' + patient_id;
  OFSHA256 hash;
  hash.init();
  hash.update(text.data(), text.size());
  std::array<uint8_t, 32> digest{};
  hash.final(digest.data());
  // The letter prefix keeps a spreadsheet from parsing the pseudonym as a number.
  return fmt::format("p{:02x}", fmt::join(std::span(digest).first(8), ""));
}

Image decode_dicom(std::string_view bytes, int rendering_version) {
  DcmFileFormat file;
  DepthLimitedStream<DcmInputBufferStream> stream;
  stream.setBuffer(bytes.data(), static_cast<offile_off_t>(bytes.size()));
  stream.setEos();
  parse_dicom_stream(bytes, stream, file);
  DcmDataset& dataset = *file.getDataset();
  Image image;
  image.metadata = read_dicom_metadata(dataset);
  read_dicom_pixels(dataset, image, rendering_version);
  if (rendering_version >= 2)
    image.shutter_mask = read_shutter_mask(dataset, image.metadata.rows, image.metadata.columns);
  build_dicom_display_lut(dataset, image, rendering_version);
  reorient_metadata(dataset, image.metadata, rendering_version);
  reorient_pixels(image);
  image.transform_description += format_geometric_steps(image);
  return image;
}

}  // namespace cxrsev
