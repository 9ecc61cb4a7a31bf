#include "cxrsev/pipeline/tasks/task_pipeline.hpp"

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "pipeline_registry.hpp"

namespace cxrsev {
namespace {

// Returns the first registered pipeline that satisfies `predicate`, or null.
const TaskPipeline* find_task_pipeline(const std::function<bool(const TaskPipeline&)>& predicate) {
  static const std::vector<TaskPipeline> registry = [] {
    std::vector<TaskPipeline> pipelines;
    for (const auto create_pipeline : pipeline_factories) pipelines.push_back(create_pipeline());
    return pipelines;
  }();
  const auto match = std::ranges::find_if(registry, predicate);
  return match == registry.end() ? nullptr : &*match;
}

}  // namespace

const TaskPipeline& get_task_pipeline(const ModelArtifact& model) {
  const std::string& type = get_task(model.card).prediction_type;
  const TaskPipeline* match =
      find_task_pipeline([&](const TaskPipeline& pipeline) { return pipeline.prediction_type == type; });
  if (match == nullptr) throw Failure("no TaskPipeline is registered for the prediction type '{}'", type);
  return *match;
}

const TaskPipeline& get_task_pipeline(const PredictionSource& source) {
  if (const ModelArtifact* model = source.get_model()) return get_task_pipeline(*model);
  const Strings column_names = read_csv_header(source.path(), {columns::id});
  return *find_task_pipeline([&](const TaskPipeline& pipeline) {
    return pipeline.matches_columns == nullptr || pipeline.matches_columns(column_names);
  });
}

const TaskPipeline* find_evaluation_pipeline(const Json& metrics) {
  if (!metrics.contains("metrics") || !metrics.contains("left_out")) return nullptr;
  return find_task_pipeline([&](const TaskPipeline& pipeline) { return metrics.contains(pipeline.metrics_json_key); });
}

}  // namespace cxrsev
