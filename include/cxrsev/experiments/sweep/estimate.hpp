// Estimates the time and disk space of a sweep, for `nas --dry-run`.
#pragma once

#include "cxrsev/experiments/sweep/sweep.hpp"

namespace cxrsev {

// The estimate assumes a new sweep and no early stopping. The times exclude image decoding and checkpoint writes.
struct SweepEstimate {
  double expected_seconds = 0;  // if all trials are equally likely to be promoted
  double max_seconds = 0;       // if the slowest trials are promoted
  double peak_disk_bytes = 0;   // the maximum size of the sweep directory
  double cache_bytes = 0;
};

// Benchmarks a few steps of each distinct model and image size. Returns nullopt if a manifest does not exist yet.
std::optional<SweepEstimate> estimate_sweep(const Sweep& sweep, KeepWeights keep_weights, int jobs_per_device,
                                            const Runtime& runtime);

}  // namespace cxrsev
