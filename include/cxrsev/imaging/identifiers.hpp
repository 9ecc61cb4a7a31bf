// Reads the DICOM attributes that match image files to hospital records. They identify patients, so they are used only
// for matching and are never copied to an output.
#pragma once

#include <map>
#include <string>

#include "cxrsev/core/text.hpp"
#include "cxrsev/imaging/image.hpp"

namespace cxrsev {

inline const Strings dicom_identifier_names{"SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID",
                                            "AccessionNumber", "PatientID"};

struct ImageHeader {
  ImageMetadata metadata;
  std::map<std::string, std::string> identifiers;  // empty unless the file is DICOM
  std::string exclusion_reason;                    // set if the header shows that this is not a valid model input
};

// Reads the header without decoding pixels. Returns default values if the file is not DICOM.
ImageHeader read_image_header(const fs::path& path);

// Returns `p` and the first 16 hexadecimal digits of the SHA-256 of `salt` and `patient_id`. The salt prevents a
// dictionary attack.
std::string compute_pseudonym(const std::string& salt, const std::string& patient_id);

}  // namespace cxrsev
