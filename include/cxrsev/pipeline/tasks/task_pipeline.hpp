// Defines how evaluate and predict handle each prediction type, and looks the types up in a registry.
//
// To add a type, write src/pipeline/tasks/NAME_pipeline.cpp and list it in src/pipeline/tasks/pipeline_registry.hpp.
#pragma once

#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/pipeline/evaluation/evaluation.hpp"

namespace cxrsev {

struct PredictOptions {
  fs::path model_directory;  // a run or an ensemble
  Paths image_paths;         // files, directories, or one manifest
  AuxiliaryInputs auxiliary_inputs;
  bool skip_unreadable = false;
  fs::path output_path;
  bool write_overlays = false;  // requires an extent model
};

struct PredictResult {
  Json json;
  ResultSummary summary;
  size_t skipped_count = 0;    // unreadable images
  fs::path overlay_directory;  // empty unless overlays were written
};

struct TaskPipeline {
  // Equals TaskDefinition::prediction_type of the tasks that this pipeline serves.
  std::string prediction_type;
  // Recognizes a predictions table of this type by its header. Null matches every table.
  bool (*matches_columns)(const Strings& column_names) = nullptr;

  // Computes the metrics of a model or a predictions table. It writes no files.
  EvaluateResult (*evaluate)(const PredictionSource& source, const EvaluateOptions& options,
                             const Runtime& runtime) = nullptr;
  // Lists the file names of EvaluateResult::tables, each with an empty table.
  EvaluationTables empty_tables;
  // A top-level key of EvaluateResult::json, by which find_evaluation_pipeline() matches a stored metrics.json.
  std::string metrics_json_key;

  // Applies `model` to the images, post-processes the predictions, and writes them to `options.output_path`.
  PredictResult (*predict)(const ModelArtifact& model, const PredictOptions& options, const Runtime& runtime) = nullptr;
  // If true, `options.output_path` is a directory of images; otherwise it is a predictions table.
  bool writes_images = false;
};

const TaskPipeline& get_task_pipeline(const ModelArtifact& model);
const TaskPipeline& get_task_pipeline(const PredictionSource& source);
// Returns the pipeline that wrote the metrics.json document `metrics`, or null.
const TaskPipeline* find_evaluation_pipeline(const Json& metrics);

// Returns the result of predicting classes, given the number of images with each decision.
PredictResult summarize_decisions(size_t image_count, const ValueCounts& decision_counts, size_t skipped_count);

}  // namespace cxrsev
