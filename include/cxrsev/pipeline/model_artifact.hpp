// Opens a directory that holds a trained model: a run, or an ensemble of runs.
#pragma once

#include <span>

#include "cxrsev/cohort/leakage_checker.hpp"
#include "cxrsev/formats/artifacts/run_directory.hpp"
#include "cxrsev/formats/tables/provenance.hpp"

namespace cxrsev {

struct EnsembleDirectory {
  fs::path path;

  // This file is written last, and marks the ensemble as complete.
  fs::path get_record_file() const { return path / "ensemble.json"; }
  fs::path get_predictions_file() const { return RunDirectory{path}.predictions_file(); }

  // `member_index` is 0-based, and members are sorted by validation metric, best first.
  RunDirectory get_member(size_t member_index) const { return {path / ("member-" + std::to_string(member_index + 1))}; }

  // Returns one weight per member, including zeros.
  std::vector<double> read_voting_weights() const;

  bool exists() const { return fs::is_directory(get_member(0).path) && file_exists(get_record_file()); }
};

struct ModelArtifact {
  fs::path path;
  // The id derives from the weights, so a copy keeps it and retraining changes it. It is empty if unknown.
  std::string id;
  ModelCard card;                         // read from the first run; all runs share its task and classes
  std::vector<RunDirectory> runs;         // every member
  std::vector<RunDirectory> voting_runs;  // the members with a nonzero weight
  std::vector<double> voting_weights;     // one per voting run

  ModelReference get_reference() const { return {path.string(), id}; }

  // Returns the stored predictions of the validation split, with the model id column set to `id`. Throws if the file
  // records a different model id.
  Table read_validation_predictions() const;

  // Returns the soft vote of `predictions`, which has one table of the same rows for each voting run.
  Table combine_predictions(std::span<const Table> predictions) const;
};

bool is_model_directory(const fs::path& path);

// Opens a run of any task, or an ensemble. Throws an InputError if it is missing or corrupt.
ModelArtifact open_model(const fs::path& path);

// Throws unless the model predicts classes.
void require_classifier(const ModelArtifact& model);
ModelArtifact open_classifier(const fs::path& path);

// `members` and `weights` have an entry for each member, including those whose weight is 0.
std::string compute_ensemble_id(const std::vector<RunDirectory>& members, const std::vector<double>& weights);

// Returns a checker that holds the training and validation images of `runs`, skipping any run without a cohort.csv.
LeakageChecker create_leakage_checker(const std::vector<RunDirectory>& runs);

std::vector<RunDirectory> list_runs(const std::vector<ModelArtifact>& models);

}  // namespace cxrsev
