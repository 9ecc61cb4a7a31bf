#include "cxrsev/pipeline/model_artifact.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/model_records.hpp"
#include "cxrsev/stats/voting.hpp"

namespace cxrsev {

std::vector<double> EnsembleDirectory::read_voting_weights() const {
  return parse_ensemble_weights(read_json(get_record_file()), get_record_file().string());
}

Table ModelArtifact::read_validation_predictions() const {
  Table predictions = read_image_table(RunDirectory{path}.predictions_file());
  if (const std::string recorded_id = get_model_id(predictions); !recorded_id.empty() && !id.empty()) {
    check_same_model({predictions.file(), recorded_id}, get_reference(),
                     "resume the run if it was interrupted, or evaluate its weights with evaluate --manifest");
  }
  set_model_id(predictions, id);
  return predictions;
}

Table ModelArtifact::combine_predictions(std::span<const Table> predictions) const {
  if (predictions.size() == 1) return predictions.front();
  const Strings classes = get_class_names(card.classes);
  std::vector<Probabilities> members;
  for (const Table& table : predictions) members.push_back(read_probabilities(table, classes));
  return build_predictions_table(predictions.front(), classes, soft_vote(members, voting_weights));
}

bool is_model_directory(const fs::path& path) {
  return RunDirectory{path}.is_started() || EnsembleDirectory{path}.exists();
}

ModelArtifact open_model(const fs::path& path) {
  const EnsembleDirectory ensemble{path};
  if (!ensemble.exists()) {
    const RunDirectory run{path};
    const ModelCard card = load_model_card(run);
    return {.path = path,
            .id = run.read_model_id(),
            .card = card,
            .runs = {run},
            .voting_runs = {run},
            .voting_weights = {1}};
  }
  const std::vector<double> weights = ensemble.read_voting_weights();
  ModelArtifact model{.path = path, .card = load_model_card(ensemble.get_member(0))};
  for (const double weight : weights) {
    const RunDirectory run = model.runs.emplace_back(ensemble.get_member(model.runs.size()));
    if (load_model_card(run).classes != model.card.classes)
      throw InputError("{} is corrupt: its members' classes differ ({} versus {})", path.string(), run.path.string(),
                       ensemble.get_member(0).path.string());
    if (weight == 0) continue;
    model.voting_runs.push_back(run);
    model.voting_weights.push_back(weight);
  }
  model.id = compute_ensemble_id(model.runs, weights);
  return model;
}

void require_classifier(const ModelArtifact& model) {
  const TaskDefinition& task = get_task(model.card);
  if (task.predicts_classes()) return;
  throw InputError("{} predicts {}, but this command requires classes; predict, evaluate and report accept any run",
                   model.path.string(), task.prediction_type);
}

ModelArtifact open_classifier(const fs::path& path) {
  ModelArtifact model = open_model(path);
  require_classifier(model);
  return model;
}

std::string compute_ensemble_id(const std::vector<RunDirectory>& members, const std::vector<double>& weights) {
  Strings ids_and_weights;
  for (size_t i = 0; i < members.size(); ++i) {
    if (weights[i] > 0)
      ids_and_weights.insert(ids_and_weights.end(), {members[i].read_model_id(), format_number(weights[i])});
  }
  // An ensemble with one voting run has that run's predictions, and therefore its id.
  return ids_and_weights.size() == 2 ? ids_and_weights.front() : combine_model_ids(ids_and_weights);
}

LeakageChecker create_leakage_checker(const std::vector<RunDirectory>& runs) {
  LeakageChecker checker;
  for (const RunDirectory& run : runs) {
    if (file_exists(run.cohort_file())) checker.add_cohort(run.read_cohort());
  }
  return checker;
}

std::vector<RunDirectory> list_runs(const std::vector<ModelArtifact>& models) {
  std::vector<RunDirectory> runs;
  for (const ModelArtifact& model : models) runs.insert(runs.end(), model.runs.begin(), model.runs.end());
  return runs;
}

}  // namespace cxrsev
