// Reads the attributes that describe what a DICOM image shows: its view, body part and orientation.
#include <algorithm>
#include <map>

#include "cxrsev/core/text.hpp"
#include "dicom.hpp"

namespace cxrsev {
namespace {

// Returns the principal direction of value `index` of PatientOrientation (PS3.3, C.7.6.1.1.1) in lowercase, or '\0' if
// that value is absent or invalid. Letters after the first only refine an oblique direction.
char read_patient_direction(DcmDataset& dataset, unsigned long index) {
  OFString value;
  dataset.findAndGetOFString(DCM_PatientOrientation, value, index);
  const std::string letters = to_lower(trim(value.c_str()));
  const bool is_valid =
      !letters.empty() && letters.size() <= 3 && letters.find_first_not_of("aprlhf") == std::string::npos;
  return is_valid ? letters.front() : '\0';
}

// Deliberately broader than the cohort module's is_lateral(), which excludes images: any substring "lat" counts, since
// a false positive only skips reorientation. A change here changes pixels, and needs a new `current_rendering_version`.
bool may_be_lateral_view(const std::string& view) {
  const std::string name = to_lower(view);
  return name == "l" || name == "ll" || name == "rl" || name.find("lat") != std::string::npos;
}

}  // namespace

// Returns ViewPosition, or else the view that ViewCodeSequence names by its SNOMED CT or legacy SRT code (PS3.16, CID
// 4010).
std::string read_view_position(DcmDataset& dataset) {
  std::string view = read_dicom_text(dataset, DCM_ViewPosition);
  DcmItem* code = nullptr;
  if (!view.empty() || dataset.findAndGetSequenceItem(DCM_ViewCodeSequence, code).bad()) return view;
  static const std::map<std::string, Strings> codes_by_view{{"PA", {"272479007", "R-40888"}},
                                                            {"AP", {"399348003", "R-10206"}},
                                                            {"LL", {"399173006", "R-10236"}},
                                                            {"RL", {"399198007", "R-10232"}},
                                                            {"LATERAL", {"399067008", "R-102CD"}}};
  for (const auto& [name, values] : codes_by_view) {
    if (contains(values, read_dicom_text(*code, DCM_CodeValue))) return name;
  }
  const std::string meaning = to_lower(read_dicom_text(*code, DCM_CodeMeaning));
  if (meaning == "postero-anterior") return "PA";
  if (meaning == "antero-posterior") return "AP";
  return meaning.ends_with("lateral") ? "LATERAL" : "";
}

std::string read_body_part(DcmDataset& dataset) {
  std::string body_part = read_dicom_text(dataset, DCM_BodyPartExamined);
  DcmItem* code = nullptr;
  if (!body_part.empty() || dataset.findAndGetSequenceItem(DCM_AnatomicRegionSequence, code).bad()) return body_part;
  // The SNOMED CT and legacy SRT codes of the chest and the lung, since CodeMeaning may be in any language.
  static const Strings chest_codes{"816094009", "51185008", "43799004", "39607008", "T-D3000", "T-28000"};
  return contains(chest_codes, read_dicom_text(*code, DCM_CodeValue)) ? "CHEST"
                                                                      : read_dicom_text(*code, DCM_CodeMeaning);
}

Reorientation read_reorientation(DcmDataset& dataset, const std::string& view) {
  char rightward = read_patient_direction(dataset, 0);
  char downward = read_patient_direction(dataset, 1);
  const bool transpose = rightward == 'h' || rightward == 'f';
  if (transpose) std::swap(rightward, downward);
  const bool is_frontal_plane = (rightward == 'l' || rightward == 'r') && (downward == 'f' || downward == 'h');
  if (!is_frontal_plane || may_be_lateral_view(view)) return {};
  return {.transpose = transpose, .flip_horizontal = rightward == 'r', .flip_vertical = downward == 'h'};
}

}  // namespace cxrsev
