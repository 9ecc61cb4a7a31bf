#include "cxrsev/commands/evaluate.hpp"

#include "cxrsev/pipeline/evaluation/evaluation_files.hpp"
#include "cxrsev/pipeline/outputs.hpp"
#include "cxrsev/pipeline/tasks/task_pipeline.hpp"

namespace cxrsev {
namespace {

Strings list_evaluation_file_names(const TaskPipeline& pipeline) {
  Strings file_names{metrics_file_name};
  for (const auto& [name, table] : pipeline.empty_tables) file_names.push_back(name);
  return file_names;
}

// Returns the files that an earlier evaluation wrote to `directory`, except its predictions.csv.
Paths list_stored_evaluation_files(const fs::path& directory) {
  const Json metrics = read_json(directory / metrics_file_name);
  const TaskPipeline* pipeline = find_evaluation_pipeline(metrics);
  if (pipeline == nullptr) return {};
  Paths files;
  for (const std::string& name : list_evaluation_file_names(*pipeline)) files.push_back(directory / name);
  if (metrics.contains("run")) files.push_back(directory / internal_predictions_file_name);
  return files;
}

}  // namespace

std::vector<OutputSpec> list_evaluate_outputs(const EvaluateOptions& options) {
  if (options.output_directory.empty()) return {};
  const PredictionSource source(options.source_path);
  std::vector<OutputSpec> outputs{{.path = options.output_directory,
                                   .description = "part of an evaluation",
                                   .is_directory = true,
                                   .policy = OutputPolicy::replace_all_owned,
                                   .file_names = list_evaluation_file_names(get_task_pipeline(source)),
                                   .list_owned_files = list_stored_evaluation_files}};
  if (source.get_model() == nullptr) return outputs;
  if (!options.internal_source_path.empty()) outputs.front().file_names.push_back(internal_predictions_file_name);
  outputs.push_back(describe_table_output(options.output_directory / "predictions.csv", TableKind::predictions));
  return outputs;
}

EvaluateResult run_evaluate(const EvaluateOptions& options, const Runtime& runtime) {
  const PredictionSource source(options.source_path);
  EvaluateResult result = get_task_pipeline(source).evaluate(source, options, runtime);
  add_provenance(result);
  if (!options.output_directory.empty()) write_evaluation(source, options, result);
  return result;
}

}  // namespace cxrsev
