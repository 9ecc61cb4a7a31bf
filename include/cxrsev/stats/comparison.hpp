// Compares models on the same images with paired tests, and one model across two cohorts.
#pragma once

#include "cxrsev/stats/classification_metrics.hpp"
#include "cxrsev/stats/significance.hpp"

namespace cxrsev {

struct PairedComparison {
  std::string first_name;
  std::string second_name;
  bool is_binary_detection = false;  // the class sets differ, so both are reduced to normal vs. abnormal
  bool has_repeated_patients = false;
  size_t only_first_correct_count = 0;
  size_t only_second_correct_count = 0;
  double mcnemar_p = 0;
  double mcnemar_p_adjusted = 0;
  double delong_p = 0;  // NaN unless both models output binary probabilities
  double delong_p_adjusted = 0;
  std::vector<Estimate> differences;  // first minus second, by paired bootstrap
};

// Returns the cases of `second` in the row order of `first`. Throws an InputError unless both have the same ids.
ClassifiedCases align_cases(const Predictions& first, const Predictions& second);

// Each pair holds two indices into `models`. Throws an InputError if the tables disagree on the label of an image.
std::vector<PairedComparison> compare_pairs(std::span<const Predictions> models,
                                            const std::vector<std::pair<size_t, size_t>>& pairs,
                                            PValueCorrection correction, const BootstrapOptions& options);
std::vector<std::pair<size_t, size_t>> list_index_pairs(size_t count);

struct GeneralizationGap {
  std::string internal_split;
  size_t internal_image_count = 0;
  std::vector<Estimate> internal_metrics;
  std::vector<Estimate> differences;  // internal minus external, resampling both cohorts
};

// Treats the cohorts as independent. Throws an InputError if their classes or positive classes differ.
GeneralizationGap compute_generalization_gap(const Predictions& internal, const Predictions& external,
                                             const BootstrapOptions& options);

}  // namespace cxrsev
