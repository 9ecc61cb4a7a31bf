// Lists the task pipelines. Each create_NAME_pipeline() is defined in NAME_pipeline.cpp.
#pragma once

#include <array>

#include "cxrsev/pipeline/tasks/task_pipeline.hpp"

namespace cxrsev {

TaskPipeline create_classification_pipeline();
TaskPipeline create_regression_pipeline();
TaskPipeline create_segmentation_pipeline();

// A predictions table is matched in this order, so classification, which accepts any table, must be last.
inline constexpr std::array pipeline_factories{create_regression_pipeline, create_segmentation_pipeline,
                                               create_classification_pipeline};

}  // namespace cxrsev
