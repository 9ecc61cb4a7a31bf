#include "class_evidence.hpp"

#include <algorithm>
#include <regex>
#include <set>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

// With at most this many directories, all are accepted as classes if one name contains a class term or all names are
// ordinal.
constexpr size_t max_small_directory_count = 5;
// A median image count per directory of at most this value suggests that each directory is one patient.
constexpr size_t max_patient_image_count = 3;
// Directories with unknown names are accepted as classes if their median image count is at least the directory count,
// clamped to these two bounds.
constexpr size_t min_class_image_count = 8;
constexpr size_t sufficient_class_image_count = 20;

// A possible class: the statistics of all directories named `name`, across splits.
struct ClassCandidate {
  std::string name;
  size_t image_count = 0;
  std::set<std::string> patient_ids;
  std::set<std::string> splits;
};
using ClassCandidates = std::vector<ClassCandidate>;

std::string get_class_terms() {
  return "(ab)?normal|(un)?healthy|sick|diseased?|controls?|negative|positive|neg|pos|no.?findings?|pneumonia|"
         "opacit(y|ies)|(non)?covid|tb|tuberculosis|severity|mild|moderate|severe|critical|bacterial?|viral|virus|"
         "benign|malignant|atelectasis|cardiomegaly|consolidation|o?edema|effusion|emphysema|fibrosis|fracture|"
         "infiltrat(e|ion)|nodule|pneumothorax|a?typical|indeterminate|class[a-z]?|grade|tier|stage|score|level";
}

bool contains_class_term(const ClassCandidate& candidate) {
  static const std::regex pattern("(^|[^a-z])(" + get_class_terms() + ")($|[^a-z])", std::regex::icase);
  return std::regex_search(candidate.name, pattern);
}

// Returns true for names such as `severity_1_low_mild` and `Lung_Opacity`, and false for `Smith_covid` and
// `0412_normal`, which may be patients.
bool has_only_class_terms(const ClassCandidate& candidate) {
  static const std::regex pattern(
      "(" + get_class_terms() + R"(|no[nt]?|low|high|lung|pleural|other|images?|\d\d?(?!\d)|[ _.-])+)",
      std::regex::icase);
  return contains_class_term(candidate) && std::regex_match(candidate.name, pattern);
}

bool has_ordinal_name(const ClassCandidate& candidate) {
  static const std::regex pattern(R"([a-z]|\d|\d{1,3}-\d{1,3}|yes|no|true|false|low|medium|high)", std::regex::icase);
  return std::regex_match(candidate.name, pattern);
}

bool has_record_number(const ClassCandidate& candidate) {
  static const std::regex pattern(R"(.*\d{5}.*|[a-z _-]*\d{3,4}|\d{4}[._-]\d\d[._-]\d\d|)"
                                  R"((patient|subject|case|study|series|pat|pt|p|st|se)[ _-]?\d+)",
                                  std::regex::icase);
  return std::regex_match(candidate.name, pattern);
}

template <class Predicate>
bool is_true_for_at_least_half(const ClassCandidates& candidates, Predicate predicate) {
  return 2 * std::ranges::count_if(candidates, predicate) >= std::ssize(candidates);
}

// Returns the path's directories from the class level down.
Strings get_class_directories(const ImageEntry& image, size_t class_level) {
  const fs::path parent = image.relative_path.parent_path();
  return {std::next(parent.begin(), static_cast<ptrdiff_t>(class_level)), parent.end()};
}

ClassCandidates collect_class_candidates(const std::vector<ImageEntry>& images, size_t class_level) {
  std::map<std::string, ClassCandidate> candidates_by_name;
  for (const ImageEntry& image : images) {
    if (!image.exclusion_reason.empty()) continue;
    const std::string name = get_class_directories(image, class_level).front();
    ClassCandidate& candidate = candidates_by_name.try_emplace(name, ClassCandidate{.name = name}).first->second;
    ++candidate.image_count;
    if (!image.patient_id.empty()) candidate.patient_ids.insert(image.patient_id);
    if (image.cells.contains(columns::split)) candidate.splits.insert(image.cells.at(columns::split));
  }
  ClassCandidates candidates;
  for (auto& [name, candidate] : candidates_by_name) candidates.push_back(std::move(candidate));
  return candidates;
}

// For an even number of directories, this returns the upper median.
size_t get_median_image_count(const ClassCandidates& candidates) {
  std::vector<size_t> image_counts;
  for (const ClassCandidate& candidate : candidates) image_counts.push_back(candidate.image_count);
  std::ranges::sort(image_counts);
  return image_counts[image_counts.size() / 2];
}

// Returns why the path of `image` is invalid in a class-directory layout, or nullptr if it is valid.
const char* find_path_rejection_reason(const ImageEntry& image, size_t class_level, bool has_class_term) {
  static const std::string file_type_names =
      R"((images?|imgs?|files?|data|labels?|annotations?|png|jpe?g|dicoms?|dcm)([ _-]?\d+)?)";
  static const std::regex file_type_pattern(file_type_names, std::regex::icase);
  static const std::regex file_type_suffix_pattern(".*[ _-]" + file_type_names, std::regex::icase);
  static const std::regex mask_pattern(".*masks?|seg|segmentations?", std::regex::icase);
  const Strings directories = get_class_directories(image, class_level);
  if (std::ranges::any_of(directories, [](const std::string& name) { return std::regex_match(name, mask_pattern); }))
    return "is in a directory of masks";
  if (std::regex_match(directories.front(), file_type_pattern) ||
      (!has_class_term && std::regex_match(directories.front(), file_type_suffix_pattern)))
    return "is in a directory named after a file type";
  return !has_class_term && directories.size() > 1 ? "is not directly in a class directory" : nullptr;
}

// Returns the evidence that the directories are patients or studies, or an empty string.
std::string find_patient_evidence(const ClassCandidates& candidates) {
  if (candidates.size() > max_trained_class_count)
    return fmt::format("training supports at most {} classes", max_trained_class_count);
  if (is_true_for_at_least_half(candidates, has_only_class_terms)) return "";

  ValueCounts directory_counts;
  for (const ClassCandidate& candidate : candidates) {
    for (const std::string& patient_id : candidate.patient_ids) ++directory_counts[patient_id];
  }
  const auto patient_directory_count = std::ranges::count_if(candidates, [&](const ClassCandidate& candidate) {
    return candidate.patient_ids.size() == 1 && directory_counts.at(*candidate.patient_ids.begin()) == 1;
  });
  if (2 * patient_directory_count > std::ssize(candidates))
    return fmt::format("{} of them each hold one DICOM PatientID that occurs in no other", patient_directory_count);
  if (std::ranges::none_of(candidates, contains_class_term) && std::ranges::all_of(candidates, has_record_number))
    return "they are numbered like patients or studies";
  if (candidates.size() > max_small_directory_count && get_median_image_count(candidates) <= max_patient_image_count)
    return "many directories with so few images are more likely patients or studies";
  return "";
}

// Returns an empty string if there is evidence of classes, and otherwise a description of the failed checks.
std::string describe_missing_evidence(const ClassCandidates& candidates) {
  const bool has_few_directories = candidates.size() <= max_small_directory_count;
  if (is_true_for_at_least_half(candidates, contains_class_term) ||
      (has_few_directories &&
       (std::ranges::any_of(candidates, contains_class_term) || std::ranges::all_of(candidates, has_ordinal_name))) ||
      is_true_for_at_least_half(candidates,
                                [](const ClassCandidate& candidate) { return candidate.splits.size() > 1; }))
    return "";

  std::set<std::string> splits;
  for (const ClassCandidate& candidate : candidates) splits.insert(candidate.splits.begin(), candidate.splits.end());
  if (splits.size() > 1 &&
      std::ranges::none_of(candidates, [](const ClassCandidate& candidate) { return candidate.splits.size() > 1; }))
    return "their names are not known classes, and none occurs in more than one split";

  const size_t required_count = std::clamp(candidates.size(), min_class_image_count, sufficient_class_image_count);
  if (get_median_image_count(candidates) >= required_count ||
      is_true_for_at_least_half(candidates,
                                [](const ClassCandidate& candidate) { return candidate.patient_ids.size() > 1; }))
    return "";
  return fmt::format(
      "their names are not known classes such as 'normal', DICOM headers do not show several patients in each, and "
      "the median is under {} images",
      required_count);
}

[[noreturn]] void throw_invalid_class_directories(const ClassCandidates& candidates, const std::string& cause) {
  Strings names;
  for (const ClassCandidate& candidate : candidates) names.push_back(candidate.name);
  const auto [smallest, largest] = std::ranges::minmax_element(candidates, {}, &ClassCandidate::image_count);
  throw InputError(
      "the directories ({}) are not classes: {}. Found {} with {} to {} images each. Expected CLASS/image or "
      "SPLIT/CLASS/image; for any other layout, pass the labels with --labels and --key",
      join_truncated(names), cause, names.size(), smallest->image_count, largest->image_count);
}

}  // namespace

void require_class_directories(const std::vector<ImageEntry>& images, size_t class_level) {
  const ClassCandidates candidates = collect_class_candidates(images, class_level);
  if (candidates.empty()) return;
  const bool has_class_term = std::ranges::any_of(candidates, contains_class_term);
  std::set<fs::path> checked_directories;
  for (const ImageEntry& image : images) {
    if (!image.exclusion_reason.empty() || !checked_directories.insert(image.relative_path.parent_path()).second)
      continue;
    if (const char* reason = find_path_rejection_reason(image, class_level, has_class_term))
      throw_invalid_class_directories(candidates, fmt::format("{} {}", image.relative_path.string(), reason));
  }
  for (const auto find_cause : {find_patient_evidence, describe_missing_evidence}) {
    if (const std::string cause = find_cause(candidates); !cause.empty())
      throw_invalid_class_directories(candidates, cause);
  }
}

}  // namespace cxrsev
