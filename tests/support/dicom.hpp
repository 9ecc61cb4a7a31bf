// Writes small DICOM files with given attributes, using only DCMTK.
#pragma once

#include "support/dicom_encoder.hpp"
#include "support/files.hpp"

namespace cxrsev {

// Writes a DICOM file and returns `path`. Unless `attributes` overrides it, the image is 2 x 2 with 12 bits stored
// in 16.
inline fs::path write_dicom(const fs::path& path, const DicomAttributes& attributes,
                            const std::vector<uint16_t>& values = {1, 2, 3, 4}) {
  DcmFileFormat file;
  put_dicom_attributes(*file.getDataset(), attributes);
  file.getDataset()->putAndInsertUint16Array(DCM_PixelData, values.data(), values.size());
  fs::create_directories(path.parent_path());
  EXPECT_TRUE(file.saveFile(path.c_str(), EXS_LittleEndianExplicit).good());
  return path;
}

}  // namespace cxrsev
