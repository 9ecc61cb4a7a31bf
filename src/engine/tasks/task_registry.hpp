// Lists the tasks. Each create_NAME_task() is defined in NAME_task.cpp, together with its Objective.
#pragma once

#include <array>

#include "cxrsev/engine/tasks/task.hpp"

namespace cxrsev {

TaskDefinition create_classification_task();
TaskDefinition create_extent_task();
TaskDefinition create_regression_task();
TaskDefinition create_segmentation_task();

// get_task() matches a config in this order, so classification, which accepts any config, follows the other tasks whose
// objective is "auto".
inline constexpr std::array task_factories{create_segmentation_task, create_regression_task, create_classification_task,
                                           create_extent_task};

}  // namespace cxrsev
