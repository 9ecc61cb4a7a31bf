// Declares the predict command, which applies a run or an ensemble of any task to images.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/pipeline/tasks/task_pipeline.hpp"

namespace cxrsev {

// Opens the model, because its prediction type determines whether `options.output_path` is a file or a directory.
std::vector<OutputSpec> list_predict_outputs(const PredictOptions& options);

PredictResult run_predict(const PredictOptions& options, const Runtime& runtime);

}  // namespace cxrsev
