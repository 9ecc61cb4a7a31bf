// Declares the explain command, which computes saliency maps, draws them on the source images, and evaluates their
// localization against boxes and lung masks.
#pragma once

#include <nlohmann/json.hpp>

#include "cxrsev/commands/common.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/formats/artifacts/explanation_directory.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/inputs/auxiliary_inputs.hpp"
#include "cxrsev/stats/localization.hpp"

namespace cxrsev {

struct ExplainOptions {
  fs::path model_directory;  // a run, or an ensemble, whose map is the weighted mean of its members' maps
  Paths image_paths;         // image files, image directories, or one manifest
  std::string split;
  std::string method = "grad-cam";  // or "rollout" or "opacity"
  std::string target_class;         // if empty, each image's predicted class
  AuxiliaryInputs auxiliary_inputs;
  std::optional<int> max_overlays_per_label;  // if unset, every image gets an overlay
  bool skip_unreadable = false;
  BootstrapOptions bootstrap;
  fs::path output_directory;
  fs::path predictions_file;  // set by `predict`; if not empty, the predictions table is also written to it
  bool exclude_training_overlap = false;
};

struct ExplainResult {
  std::string split;
  size_t image_count = 0;
  size_t skipped_count = 0;
  size_t empty_saliency_count = 0;
  size_t overlay_count = 0;
  std::vector<RegionMetrics> region_metrics;
  Json summary;  // the contents of heat-maps.json
  ValueCounts decision_counts;
};

// Returns true if `predict` wrote the overlays in `directory` together with `predictions_file`.
bool has_predict_overlays(const fs::path& directory, const fs::path& predictions_file);

std::vector<OutputSpec> list_explain_outputs(const ExplainOptions& options);
ExplainResult run_explain(const ExplainOptions& options, const Runtime& runtime);

}  // namespace cxrsev
