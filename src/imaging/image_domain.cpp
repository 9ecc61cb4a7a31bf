// Normalizes the modality and body part of a DICOM header.
#include <algorithm>

#include "cxrsev/core/text.hpp"
#include "cxrsev/imaging/plausibility.hpp"

namespace cxrsev {
namespace {

constexpr size_t max_domain_name_length = 16;

// Returns the ASCII letters of `text` in lowercase.
std::string extract_letters(std::string_view text) {
  std::string letters = to_lower(text);
  std::erase_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; });
  return letters;
}

bool is_placeholder_name(const std::string& name) {
  static const Strings placeholders{"na", "none", "null", "other", "undefined", "unknown", "unspecified"};
  return contains(placeholders, name);
}

bool contains_any_substring(const std::string& text, const Strings& substrings) {
  return std::ranges::any_of(substrings, [&](const std::string& part) { return text.find(part) != std::string::npos; });
}

std::string normalize_modality(const std::string& modality) {
  static const Strings radiograph_codes{"cr", "dx", "dr", "rg", "xr", "rx", "cxr", "ddr", "xray"};
  std::string code = extract_letters(modality).substr(0, max_domain_name_length);
  if (contains(radiograph_codes, code)) return "radiograph";
  // "Other" and "secondary capture" describe the file, not how the image was acquired.
  if (code == "ot" || code == "sc" || is_placeholder_name(code)) return "";
  for (char& letter : code) letter = static_cast<char>(letter - 'a' + 'A');
  return code;
}

std::string normalize_body_part(const std::string& body_part) {
  // Accented letters are removed, so the Spanish and Portuguese word for thorax also appears as "trax".
  static const Strings chest_stems{"chest",    "thora",  "torax",  "trax",    "torac",    "torak",
                                   "lung",     "pulm",   "polmon", "poumon",  "poitrine", "brustkorb",
                                   "borstkas", "klatka", "hrudn",  "akciger", "cxr"};
  static const Strings spine_stems{"spin", "vertebr", "wirbel", "colum", "colonn", "coluna", "rachi", "lumb"};
  const std::string name = extract_letters(body_part);
  if (contains_any_substring(name, chest_stems) && !contains_any_substring(name, spine_stems)) return "chest";
  return is_placeholder_name(name) ? "" : name.substr(0, max_domain_name_length);
}

}  // namespace

ImageDomain get_image_domain(const ImageMetadata& metadata) {
  return {.modality = normalize_modality(metadata.modality), .body_region = normalize_body_part(metadata.body_part)};
}

}  // namespace cxrsev
