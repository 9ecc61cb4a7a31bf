#include "cxrsev/pipeline/inputs/manifest_changes.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/formats/tables/label_map.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

// Returns each row's class name, or its regression targets joined into a string. The string is empty for a row that
// training would exclude.
Strings format_row_targets(const Table& rows, const ModelCard& card) {
  if (get_task(card).predicts_classes()) {
    const LabelMap label_map = create_label_map(card.classes, card.excluded_labels);
    Strings labels = rows.get_column_or_blank(columns::label);
    for (std::string& label : labels) label = label_map.contains(label) ? label_map.at(label) : label;
    return labels;
  }
  Strings target_texts(rows.size(), "targets");
  for (const RegressionTarget& target : card.targets) {
    const OptionalNumbers values = rows.parse_numeric_column(target.name);
    for (size_t row = 0; row < rows.size(); ++row) {
      const std::optional<double>& value = values[row];
      target_texts[row] = value && !target_texts[row].empty() ? fmt::format("{} {}", target_texts[row], *value) : "";
    }
  }
  return target_texts;
}

// Returns the changed ids, keyed by a description of the change.
std::map<std::string, Strings> find_manifest_changes(const ModelArtifact& model, const Table& manifest) {
  const RunDirectory& run = model.runs.front();
  const Table cohort = run.read_cohort();
  const Strings& ids = manifest.get_column(columns::id);
  const Strings splits = manifest.get_column_or_blank(columns::split);
  const Strings targets = format_row_targets(manifest, model.card);
  const auto row_by_id = build_row_index(ids);
  std::map<std::string, Strings> changes;

  // A run stores the labels of both splits, but regression targets only for the val split.
  const bool has_classes = get_task(model.card).predicts_classes();
  const Table stored_rows = has_classes ? cohort : model.read_validation_predictions();
  const Strings stored_targets =
      has_classes ? cohort.get_column(columns::label) : format_row_targets(stored_rows, model.card);
  const Strings& stored_ids = stored_rows.get_column(columns::id);
  for (size_t row = 0; row < stored_rows.size(); ++row) {
    const auto entry = row_by_id.find(stored_ids[row]);
    if (entry != row_by_id.end() && targets[entry->second] != stored_targets[row])
      changes["have another label"].push_back(stored_ids[row]);
  }

  const Strings& cohort_ids = cohort.get_column(columns::id);
  const Strings& cohort_splits = cohort.get_column(columns::split);
  for (size_t row = 0; row < cohort.size(); ++row) {
    const auto entry = row_by_id.find(cohort_ids[row]);
    if (entry == row_by_id.end()) {
      changes["are no longer listed"].push_back(cohort_ids[row]);
    } else if (splits[entry->second] != cohort_splits[row]) {
      changes["are in another split"].push_back(cohort_ids[row]);
    }
  }

  const auto cohort_row_by_id = build_row_index(cohort_ids);
  const ValueCounts skipped_ids = count_values(run.read_skipped_images().get_column_or_blank(columns::id));
  for (size_t row = 0; row < ids.size(); ++row) {
    const Split split = parse_split(splits[row]);
    const bool is_labeled_train_or_val = (split == Split::train || split == Split::val) && !targets[row].empty();
    if (is_labeled_train_or_val && !cohort_row_by_id.contains(ids[row]) && !skipped_ids.contains(ids[row]))
      changes["are new to the train and val splits"].push_back(ids[row]);
  }
  return changes;
}

}  // namespace

std::string format_manifest_changes(const ModelArtifact& model, ManifestCache& manifests) {
  const RunDirectory& run = model.runs.front();
  if (!file_exists(run.config_file()) || !file_exists(run.cohort_file())) return "";
  const DataConfig data = load_config(run.config_file()).data;
  if (!file_exists(data.manifest)) return "";
  const std::string name = data.manifest.filename().string();
  Strings descriptions;
  try {
    for (const auto& [change, ids] : find_manifest_changes(model, manifests.get_table(data.manifest, data.fold)))
      descriptions.push_back(fmt::format("{} images {} ({})", ids.size(), change, join_truncated(ids)));
  } catch (const InputError&) {
    return fmt::format("{} cannot be compared with the labels that the model was trained on", name);
  }
  return descriptions.empty() ? "" : fmt::format("{} has changed since training: {}", name, join(descriptions, "; "));
}

std::string format_manifest_changes(const ModelArtifact& model) {
  ManifestCache manifests;
  return format_manifest_changes(model, manifests);
}

}  // namespace cxrsev
