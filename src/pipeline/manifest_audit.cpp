#include "cxrsev/pipeline/manifest_audit.hpp"

#include <fmt/format.h>

#include "cxrsev/cohort/leakage_checker.hpp"
#include "cxrsev/cohort/split.hpp"

namespace cxrsev {
namespace {

void add_shortcut_findings(const std::vector<TaskShortcuts>& tasks, Strings& findings) {
  std::map<std::string, Strings> accuracies_by_attribute;
  for (const TaskShortcuts& task : tasks) {
    for (const Shortcut& shortcut : task.shortcuts) {
      if (!shortcut.is_predictive_of_label()) continue;
      accuracies_by_attribute[shortcut.attribute].push_back(fmt::format(
          "{:.2f} for {} (chance is {:.2f})", shortcut.balanced_accuracy.value, task.task, shortcut.chance_level));
    }
  }
  for (const auto& [attribute, accuracies] : accuracies_by_attribute) {
    findings.push_back(fmt::format("The {} alone predicts the label, with a balanced accuracy of {}.", attribute,
                                   join(accuracies, "; ")));
  }
}

}  // namespace

ManifestAudit audit_manifest(const Table& manifest, const BootstrapOptions& bootstrap) {
  ManifestAudit audit{.image_count = manifest.size(),
                      .val_patient_overlap_fraction = compute_shared_patient_fraction(manifest, "val"),
                      .test_patient_overlap_fraction = compute_shared_patient_fraction(manifest, "test"),
                      .shortcuts = audit_shortcuts(manifest, bootstrap)};
  const Strings splits = manifest.get_column_or_blank(columns::split);
  const bool has_splits = !count_values(splits).empty();
  if (const size_t patient_count = count_values(get_known_patients(manifest)).size(); patient_count > 0) {
    audit.patient_count = patient_count;
    audit.cross_split_patient_count = has_splits ? count_cross_split_patients(manifest) : 0;
  }
  const Strings labels = manifest.get_column_or_blank(columns::label);
  for (size_t row = 0; row < labels.size(); ++row) {
    if (!labels[row].empty() && (!has_splits || !splits[row].empty()))
      ++audit.label_counts_by_split[has_splits ? splits[row] : "all"][labels[row]];
  }
  return audit;
}

Strings format_audit_findings(const ManifestAudit& audit) {
  Strings findings;
  if (!audit.patient_count)
    findings.emplace_back("The manifest has no patient ids, so patient overlap between splits cannot be detected.");
  for (const auto& [split, fraction] :
       {std::pair{"validation", audit.val_patient_overlap_fraction}, {"test", audit.test_patient_overlap_fraction}}) {
    if (fraction > 0)
      findings.push_back(fmt::format("{:.3g}% of the {} images share a patient with training.", 100 * fraction, split));
  }
  if (audit.cross_split_patient_count > 0)
    findings.push_back(fmt::format("Patients in several splits: {}.", audit.cross_split_patient_count));
  if (audit.duplicates && audit.duplicates->size() > 0) {
    findings.push_back(fmt::format("Duplicate or near-duplicate images{}: {}.",
                                   audit.label_counts_by_split.contains("all") ? "" : " across splits",
                                   audit.duplicates->size()));
  }
  add_shortcut_findings(audit.shortcuts, findings);
  return findings;
}

}  // namespace cxrsev
