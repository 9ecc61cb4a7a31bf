// Reads the tables under a results directory, and classifies each by its file name or its columns.
// Each `name` below is the result's path relative to that directory.
#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "cxrsev/formats/artifacts/model_card.hpp"
#include "cxrsev/formats/config/config.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct StoredSweep {
  std::string name;
  Table trials;
};

struct TrainedModelSummary {
  std::string name;
  std::string architecture;
  Strings class_names;
  double parameter_count = 0;
  double learning_rate = 0;
  double weight_decay = 0;
  Table history;
  int best_epoch = 0;                           // 1-based
  std::map<std::string, std::string> settings;  // config values by SECTION.KEY, without file paths
};

struct StoredRun {
  TrainedModelSummary model;
  ModelCard card;
  Config config;
  Json summary;  // empty until training has finished
  Table cohort;  // read only for regression and segmentation runs, whose manifests have no labels to audit
};

struct StoredPredictions {
  std::string name;
  Table table;
  std::string positive_class;                 // empty unless the run or the evaluation records one
  bool is_run_validation = false;             // true for the validation predictions that a run or ensemble stores
  std::string run_name;                       // the run that made the predictions; empty if unknown
  std::optional<Table> internal_predictions;  // for an external evaluation: the same model on its internal data

  // Returns whether `table` has at most two labels and `label` is one of them.
  bool accepts_positive_class(const std::string& label) const;
};

struct StoredBranchProbabilities {
  std::string name;
  Table probabilities;
};

struct StoredEnsemble {
  struct Member {
    std::string architecture;
    double weight = 0;
    double validation_metric = 0;
  };
  struct WeightSelection {
    std::string selection_split;  // the split on which `weights` were selected
    std::vector<double> weights;
    double test_metric = 0;
  };

  std::string name;
  std::string metric_name;
  double validation_metric = 0;
  std::vector<Member> members;
  std::vector<WeightSelection> weight_selections;  // val, then test; empty unless the optimism was measured
};

struct StoredSaliencyMaps {
  std::string name;
  std::string method;
  Table table;
};

struct ResultsDirectory {
  // The first manifest is treated as the cohort. They are sorted by these criteria in turn: used by a run, has a split
  // column, has tier labels, row count.
  std::vector<Table> manifests;
  std::vector<double> tier_thresholds;  // box areas in pixels; empty if unknown
  std::optional<Table> duplicates;      // from an up-to-date audit of the first manifest
  std::vector<StoredSweep> sweeps;
  std::vector<StoredRun> runs;
  std::vector<StoredPredictions> classification_predictions;
  std::vector<StoredPredictions> regression_predictions;  // includes the per-image Dice tables of segmentation
  std::vector<StoredBranchProbabilities> branch_probabilities;
  std::vector<StoredEnsemble> ensembles;
  std::vector<Table> profiles;  // from `cxrsev profile`; the `run` column holds run names
  std::vector<StoredSaliencyMaps> saliency_maps;
  Strings unrecognized_tables;  // tables with a label column that match none of the formats above
  Strings warnings;             // about results that are out of date or that overlap the training data
  bool is_synthetic = false;
  std::map<std::string, std::string> table_hashes;  // the hash of each table that was read, by relative path
};

// Reads `directory` recursively. Skips other reports, ensemble members, and all trials of a sweep except the best.
// `manifest_file` may be empty or outside `directory`; if it is set, it becomes the first manifest.
ResultsDirectory read_results_directory(const fs::path& directory, const fs::path& manifest_file);

}  // namespace cxrsev
