#include "variants.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "stored_predictions.hpp"

namespace cxrsev {
namespace {

struct ModelWithRun {
  const EvaluatedModel* model = nullptr;
  const StoredRun* run = nullptr;
};

Strings list_changed_settings(const StoredRun& reference_run, const StoredRun& variant_run) {
  Strings changes;
  for (const auto& [key, value] : variant_run.model.settings) {
    if (value != reference_run.model.settings.at(key)) changes.push_back(fmt::format("{} = {}", key, value));
  }
  return changes;
}

}  // namespace

std::vector<ModelVariant> find_model_variants(const std::vector<const EvaluatedModel*>& models,
                                              const std::vector<StoredRun>& runs) {
  std::map<Strings, std::vector<ModelWithRun>> groups;
  for (const EvaluatedModel* model : models) {
    if (const StoredRun* run = find_stored_run(runs, model->run_name))
      groups[{run->card.spec.name, run->card.data_hash, run->card.split_hash}].push_back({model, run});
  }

  std::vector<ModelVariant> variants;
  for (const auto& entry : groups) {
    const std::vector<ModelWithRun>& group = entry.second;
    const auto [reference_model, reference_run] = std::ranges::min(group, {}, [&](const ModelWithRun& member) {
      size_t distance = 0;
      for (const ModelWithRun& other : group) distance += list_changed_settings(*member.run, *other.run).size();
      return distance;
    });
    for (const auto& [model, run] : group) {
      const Strings changes = list_changed_settings(*reference_run, *run);
      if (changes.empty()) continue;
      variants.push_back(
          {reference_model, model, changes.size() == 1 && changes[0].starts_with("train.seed ") ? "" : join(changes)});
    }
  }
  return variants;
}

}  // namespace cxrsev
