// Assigns the image ids of an indexed directory: file names, or pseudonyms where a path may identify a patient.
#include <algorithm>
#include <regex>
#include <set>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/image_ids.hpp"
#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "image_entries.hpp"
#include "pseudonyms.hpp"

namespace cxrsev {
namespace {

// Returns whether the file name is a UUID that equals the patient id, as in the RSNA data set. The UUID format is
// required, because a file named after a medical record number also equals its PatientID.
bool has_rsna_name(const ImageEntry& image) {
  static const std::regex uuid("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}");
  const std::string name = get_image_id(image.path);
  return (name == image.patient_id || name == image.sheet_patient_id) && std::regex_match(name, uuid);
}

bool has_patient_identifier(const ImageEntry& image) {
  const auto accession = image.header.identifiers.find("AccessionNumber");
  const bool has_accession = accession != image.header.identifiers.end() && !accession->second.empty();
  return (has_accession || !image.patient_id.empty() || !image.sheet_patient_id.empty()) && !has_rsna_name(image);
}

// Returns whether to pseudonymize the ids of all `images`. It is not decided per image, since the path of a file with a
// corrupt or blank header may also identify a patient.
bool requires_pseudonyms(const std::vector<ImageEntry>& images) {
  if (std::ranges::any_of(images, has_patient_identifier)) return true;
  Strings dicom_names;
  for (const ImageEntry& image : images) {
    if (!image.header.identifiers.empty() && !has_rsna_name(image)) dicom_names.push_back(get_image_id(image.path));
  }
  // If file names are duplicated, ids are relative paths, whose directory names may identify patients.
  return count_values(dicom_names).size() < dicom_names.size();
}

// Returns the key that is hashed to create each image's id: its relative path without the extension, followed by its
// patient id or, if there is none, its content hash. A key depends on no other file, so adding files changes no id. The
// path makes the key unique; SOPInstanceUID would not, since files get copied and some anonymizers write a constant.
// The second part distinguishes equal paths in two data sets. The extension is omitted so that a converted file keeps
// its id.
Strings build_identity_keys(const std::vector<ImageEntry>& images) {
  Strings keys(images.size());
  // An unreadable file, which build_labeled_index() reports, is keyed by its path alone.
  for_each_image(images.size(), [&](size_t i) {
    const ImageEntry& image = images[i];
    const std::string& patient_id = image.patient_id.empty() ? image.sheet_patient_id : image.patient_id;
    keys[i] = (image.relative_path.parent_path() / get_image_id(image.path)).generic_string() + '\n';
    keys[i] += patient_id.empty() ? hash_bytes(read_image_bytes(image.path)).to_hex() : to_lower(patient_id);
  });
  return keys;
}

}  // namespace

Table create_manifest(const std::vector<ImageEntry>& images, bool keep_file_ids) {
  Paths files;
  for (const ImageEntry& image : images) files.push_back(image.path);
  Table manifest = create_manifest_from_files(files);
  if (keep_file_ids || !requires_pseudonyms(images)) return manifest;

  Strings keys = build_identity_keys(images);
  Strings ids;
  std::set<std::string> used_ids;
  for (size_t i = 0; i < images.size(); ++i) {
    // `cxrsev export` names each file by its id. That id is kept, so that training overlap can still be detected.
    const std::string name = get_image_id(images[i].path);
    std::string id = is_pseudonymous_id(name) || has_rsna_name(images[i]) ? name : create_image_pseudonym(keys[i]);
    // Two files in one directory may differ only in their extension.
    while (!used_ids.insert(id).second) id = create_image_pseudonym(keys[i] += images[i].path.filename().string());
    ids.push_back(std::move(id));
  }
  log_info("image ids are salted hashes, since paths may identify patients; the path column maps them to files");
  manifest.set_column(columns::id, std::move(ids));
  return manifest;
}

}  // namespace cxrsev
