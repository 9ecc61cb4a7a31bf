#include "cxrsev/imaging/writers.hpp"

#include <dcmtk/dcmdata/dcfilefo.h>
#include <dcmtk/dcmdata/dcostrmb.h>
#include <dcmtk/dcmdata/dcuid.h>

#include <opencv2/imgcodecs.hpp>

#include "cxrsev/core/error.hpp"
#include "imaging/dicom/dicom.hpp"
#include "png.hpp"

namespace cxrsev {

std::string encode_mat_as_png(const cv::Mat& pixels) {
  std::vector<uchar> bytes;
  if (!cv::imencode(".png", pixels, bytes))
    throw Failure("cv::imencode failed to encode a {} x {} image as PNG", pixels.cols, pixels.rows);
  return {bytes.begin(), bytes.end()};
}

std::string encode_png(const Pixels& pixels, int height) {
  return encode_mat_as_png(cv::Mat(pixels).reshape(1, height));
}

std::string encode_png_data_uri(const Pixels& pixels, int height) {
  return format_png_data_uri(encode_png(pixels, height));
}

std::string format_png_data_uri(const std::string& png) {
  OFString text;
  OFStandard::encodeBase64(reinterpret_cast<const unsigned char*>(png.data()), png.size(), text);
  return std::string("data:image/png;base64,") + text.c_str();
}

std::string encode_synthetic_dicom(const Pixels& pixels, int image_size, const SyntheticStudy& study) {
  initialize_dcmtk();
  const auto check_status = [](const OFCondition& status) {
    if (status.bad()) throw Failure("cannot encode a DICOM file: {}", status.text());
  };
  const auto create_uid = [&](const char* level) { return fmt::format("2.25.{}", hash_bytes(study.id + level).low); };
  const std::vector<std::pair<DcmTagKey, std::string>> attributes{{DCM_SOPClassUID, UID_SecondaryCaptureImageStorage},
                                                                  {DCM_SOPInstanceUID, create_uid("image")},
                                                                  {DCM_SeriesInstanceUID, create_uid("series")},
                                                                  {DCM_StudyInstanceUID, create_uid("study")},
                                                                  {DCM_Modality, "CR"},
                                                                  {DCM_ConversionType, "SYN"},
                                                                  {DCM_SeriesDescription, "Synthetic phantom"},
                                                                  {DCM_PatientID, study.id},
                                                                  {DCM_PatientSex, study.sex},
                                                                  {DCM_PatientAge, fmt::format("{:03}Y", study.age)},
                                                                  {DCM_ViewPosition, study.view},
                                                                  {DCM_SamplesPerPixel, "1"},
                                                                  {DCM_PhotometricInterpretation, "MONOCHROME2"},
                                                                  {DCM_Rows, std::to_string(image_size)},
                                                                  {DCM_Columns, std::to_string(image_size)},
                                                                  {DCM_BitsAllocated, "8"},
                                                                  {DCM_BitsStored, "8"},
                                                                  {DCM_HighBit, "7"},
                                                                  {DCM_PixelRepresentation, "0"}};
  DcmFileFormat file;
  for (const auto& [tag, value] : attributes) check_status(file.getDataset()->putAndInsertString(tag, value.c_str()));
  check_status(file.getDataset()->putAndInsertUint8Array(DCM_PixelData, pixels.data(), pixels.size()));

  constexpr size_t max_header_bytes = 4096;
  std::string bytes(pixels.size() / 2 * 2 + max_header_bytes, '\0');
  DcmOutputBufferStream stream(bytes.data(), static_cast<offile_off_t>(bytes.size()));
  file.transferInit();
  check_status(file.write(stream, EXS_LittleEndianExplicit, EET_ExplicitLength, nullptr));
  file.transferEnd();
  bytes.resize(stream.filled());
  return bytes;
}

}  // namespace cxrsev
