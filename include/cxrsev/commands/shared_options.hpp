// Includes the option groups that several commands share: AuxiliaryInputs, HeldOutOptions and EvaluationDataOptions.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/pipeline/evaluation/labeled_predictions.hpp"
