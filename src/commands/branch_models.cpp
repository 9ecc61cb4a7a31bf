#include "branch_models.hpp"

#include <algorithm>
#include <map>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/predictions.hpp"
#include "cxrsev/pipeline/inputs/held_out.hpp"
#include "cxrsev/stats/branch_table.hpp"

namespace cxrsev {
namespace {

Strings get_branch_positive_labels(const ModelArtifact& branch) {
  const ModelCard& card = branch.card;
  const auto positive_class = std::ranges::find(card.classes, card.positive_class, &ClassDefinition::name);
  if (positive_class == card.classes.end()) {
    throw InputError(
        "{} is not a branch: expected two classes, one of them normal or named by data.positive, but got {}",
        branch.path.string(), join(get_class_names(card.classes)));
  }
  return positive_class->labels;
}

}  // namespace

std::vector<ModelArtifact> open_branch_models(const Paths& paths) {
  if (paths.size() != 3) throw InputError("expected three runs (mild, moderate, severe), but got {}", paths.size());
  std::vector<ModelArtifact> branches;
  std::vector<Strings> positive_labels;
  for (const fs::path& path : paths)
    positive_labels.push_back(get_branch_positive_labels(branches.emplace_back(open_classifier(path))));

  std::map<std::string, fs::path> paths_by_id;
  for (const ModelArtifact& branch : branches) {
    for (const RunDirectory& run : branch.voting_runs) run.require_weights();
    const auto [entry, is_new] = paths_by_id.emplace(branch.id.empty() ? branch.path.string() : branch.id, branch.path);
    if (!is_new)
      throw InputError("{} and {} are the same model; expected one for each tier", entry->second.string(),
                       branch.path.string());
  }

  for (size_t tier = 0; tier < 3; ++tier) {
    const auto contains_tier = [&](const Strings& labels) { return contains(labels, tier_labels[tier]); };
    if (contains_tier(positive_labels[tier])) continue;
    const std::string mismatch = fmt::format("branch {}, {}, detects {} and not {}", tier + 1, paths[tier].string(),
                                             join(positive_labels[tier]), tier_labels[tier]);
    if (std::ranges::any_of(positive_labels, contains_tier))
      throw InputError("{}; the order is mild, moderate, severe", mismatch);
    log_warning("{}", mismatch);
  }
  std::vector<Table> cohorts;
  for (const RunDirectory& run : list_runs(branches)) cohorts.push_back(run.read_cohort());
  check_compatible_splits(cohorts);
  return branches;
}

std::string combine_branch_ids(const std::vector<ModelArtifact>& branches) {
  const Strings ids{branches[0].id, branches[1].id, branches[2].id};
  return contains(ids, "") ? "" : join(ids, "+");
}

Table build_branch_probability_table(const std::vector<ModelArtifact>& branches, const InferenceResult& inference) {
  const Table& first_predictions = inference.predictions.front();
  Table table;
  table.set_column(columns::id, first_predictions.get_column(columns::id));
  table.set_column(columns::label, first_predictions.get_column(columns::label));
  for (size_t i = 0; i < branches.size(); ++i) {
    table.set_column(branch_columns[i], inference.predictions[i].get_column("p_" + branches[i].card.positive_class));
  }
  copy_passthrough_columns(first_predictions, table);
  set_model_id(table, combine_branch_ids(branches));
  return table;
}

}  // namespace cxrsev
