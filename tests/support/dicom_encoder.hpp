// Encodes DICOM files for tests and fuzzers, without GoogleTest or the project's own writers.
#pragma once

#include <dcmtk/dcmdata/dcdeftag.h>
#include <dcmtk/dcmdata/dcfilefo.h>
#include <dcmtk/dcmdata/dcostrmb.h>
#include <dcmtk/dcmdata/dcpixel.h>
#include <dcmtk/dcmdata/dcpixseq.h>
#include <dcmtk/dcmdata/dcpxitem.h>
#include <dcmtk/dcmdata/dcuid.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

// A key is an attribute's keyword. "Sequence.Keyword" is an attribute in the first item of that sequence.
using DicomAttributes = std::map<std::string, std::string>;

inline void check_dcmtk_status(const OFCondition& status, std::string_view subject) {
  if (status.bad()) throw Failure("cannot encode {}: {}", subject, status.text());
}

inline DcmTag find_dicom_tag(const std::string& keyword) {
  static std::map<std::string, DcmTag> cache;  // findTagFromName() searches the whole dictionary
  if (!cache.contains(keyword)) {
    DcmTag tag;
    check_dcmtk_status(DcmTag::findTagFromName(keyword.c_str(), tag), keyword);
    cache.emplace(keyword, tag);
  }
  return cache.at(keyword);
}

// The defaults describe a 2 x 2 MONOCHROME2 image with 12 bits stored in 16.
inline void put_dicom_attributes(DcmDataset& dataset, DicomAttributes attributes) {
  attributes.insert({{"SOPClassUID", UID_ComputedRadiographyImageStorage},
                     {"Rows", "2"},
                     {"Columns", "2"},
                     {"SamplesPerPixel", "1"},
                     {"PhotometricInterpretation", "MONOCHROME2"},
                     {"BitsAllocated", "16"},
                     {"BitsStored", "12"},
                     {"HighBit", "11"},
                     {"PixelRepresentation", "0"}});
  for (const auto& [key, value] : attributes) {
    const Strings keywords = split_text(key, '.');
    DcmItem* item = &dataset;
    for (const std::string& sequence : std::span(keywords).first(keywords.size() - 1)) {
      check_dcmtk_status(item->findOrCreateSequenceItem(find_dicom_tag(sequence), item), key);
    }
    DcmTag tag = find_dicom_tag(keywords.back());
    if (tag.getEVR() == EVR_xs || tag.getEVR() == EVR_lt) tag.setVR(value.starts_with('-') ? EVR_SS : EVR_US);
    check_dcmtk_status(item->putAndInsertString(tag, value.c_str()), key);
  }
}

inline std::string serialize_dicom(DcmFileFormat& file, E_TransferSyntax syntax) {
  constexpr size_t header_capacity = 4096;
  std::string bytes(file.calcElementLength(syntax, EET_ExplicitLength) / 2 * 2 + header_capacity, '\0');
  DcmOutputBufferStream stream(bytes.data(), static_cast<offile_off_t>(bytes.size()));
  file.transferInit();
  check_dcmtk_status(file.write(stream, syntax, EET_ExplicitLength, nullptr), "a DICOM file");
  file.transferEnd();
  stream.flush();
  bytes.resize(stream.filled());
  return bytes;
}

// `values` has one element per sample. A compressed `syntax` requires that its DCMTK encoder is registered.
inline std::string encode_dicom(const DicomAttributes& attributes, const std::vector<uint16_t>& values,
                                E_TransferSyntax syntax = EXS_LittleEndianExplicit) {
  DcmFileFormat file;
  DcmDataset& dataset = *file.getDataset();
  put_dicom_attributes(dataset, attributes);
  if (attributes.contains("BitsAllocated") && attributes.at("BitsAllocated") == "8") {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    dataset.putAndInsertUint8Array(DCM_PixelData, bytes.data(), bytes.size());
  } else {
    dataset.putAndInsertUint16Array(DCM_PixelData, values.data(), values.size());
  }
  check_dcmtk_status(dataset.chooseRepresentation(syntax, nullptr), "PixelData");
  return serialize_dicom(file, syntax);
}

// Returns a DICOM file whose only frame is the compressed `stream`.
inline std::string encapsulate_dicom(const DicomAttributes& attributes, std::string stream, E_TransferSyntax syntax) {
  DcmFileFormat file;
  put_dicom_attributes(*file.getDataset(), attributes);
  stream.resize((stream.size() + 1) / 2 * 2);
  // Each DCMTK container takes ownership of what is inserted into it.
  auto* fragment = new DcmPixelItem(DCM_PixelItemTag);
  fragment->putUint8Array(reinterpret_cast<const Uint8*>(stream.data()), stream.size());
  auto* fragments = new DcmPixelSequence(DCM_PixelSequenceTag);
  fragments->insert(new DcmPixelItem(DCM_PixelItemTag));  // an empty offset table
  fragments->insert(fragment);
  auto* pixel_data = new DcmPixelData(DCM_PixelData);
  pixel_data->putOriginalRepresentation(syntax, nullptr, fragments);
  file.getDataset()->insert(pixel_data);
  return serialize_dicom(file, syntax);
}

}  // namespace cxrsev
