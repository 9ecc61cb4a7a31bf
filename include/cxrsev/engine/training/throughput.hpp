// Measures training and inference speed on random inputs. This header does not need LibTorch.
#pragma once

#include "cxrsev/engine/training/lr_scheduler.hpp"
#include "cxrsev/formats/artifacts/model_card.hpp"
#include "cxrsev/models/flop_counter.hpp"
#include "cxrsev/models/registry.hpp"

namespace cxrsev {

struct Throughput {
  std::map<TrainingStage, double> training_seconds_per_image;  // for each stage of the config
  double validation_seconds_per_image = 0;
  int64_t parameter_count = 0;
};

// Reads and writes no files. The one-time feature extraction of a frozen encoder is not included.
Throughput measure_throughput(const Config& config, const ModelCard& card, const std::string& device);

// Runs one forward pass on the CPU.
FlopCounts count_model_flops(const ModelSpec& spec);

struct ModelProfile {
  int64_t parameter_count = 0;
  FlopCounts flops;
  double latency_ms = 0;  // the mean of 20 synchronized forward passes of one image, after warm-up
  std::string device_description;
};

ModelProfile profile_model(const ModelSpec& spec, const std::string& device, Precision precision);

}  // namespace cxrsev
