// Loads the best weights of a run onto a device, in evaluation mode.
#pragma once

#include <memory>

#include "cxrsev/engine/device/device.hpp"
#include "cxrsev/formats/artifacts/run_directory.hpp"

namespace cxrsev {

struct LoadedModel {
  // Uses fp32 if `full_precision` is true or the run was trained with train.precision=fp32.
  LoadedModel(const RunDirectory& run, const std::string& device, bool full_precision);

  ModelCard card;
  DeviceOptions device_options;
  std::shared_ptr<Model> model;
};

}  // namespace cxrsev
