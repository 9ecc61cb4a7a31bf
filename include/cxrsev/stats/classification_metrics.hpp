// Evaluates one classifier's predictions with confidence intervals, overall and by subgroup.
#pragma once

#include "cxrsev/stats/intervals.hpp"

namespace cxrsev {

// Pairs a predictions table with its rows encoded as class indices.
struct Predictions {
  std::string name;
  std::string split;
  Table table;
  Strings classes;
  ClassifiedCases cases;

  Strings get_patient_ids() const { return table.get_column_or_blank(columns::patient); }
  std::string get_positive_class_name() const { return cases.positive_class ? classes[*cases.positive_class] : ""; }
  std::optional<int> find_normal_class_index() const;
};

// Returns true if a patient-level bootstrap is unreliable: patients repeat, and there are fewer than 20 of them or one
// has over a quarter of the images.
bool has_few_patients(const Strings& patients);

struct ClassificationMetrics {
  size_t image_count = 0;
  size_t patient_count = 0;  // an image without a patient id counts as one patient
  size_t uncertain_count = 0;
  int resample_count = 0;
  std::vector<Estimate> metrics;
  std::vector<Estimate> non_abstained_metrics;  // empty unless a case is uncertain
  std::vector<std::vector<Estimate>> per_class_metrics;
  // Rows are target classes and columns are predicted classes, with a last column for `uncertain` if `uncertain_count`
  // is not 0.
  std::vector<std::vector<size_t>> confusion_matrix;
};

ClassificationMetrics compute_classification_metrics(const ClassifiedCases& cases, const Strings& patients,
                                                     const BootstrapOptions& options);

struct SubgroupMetrics {
  std::string column;  // sex, age, view or rsna_class
  std::string value;
  ClassificationMetrics classification_metrics;
};

// Returns the metrics of each value of the subgroup columns that the table has. Ages are binned into groups.
std::vector<SubgroupMetrics> compute_subgroup_metrics(const Predictions& predictions, BootstrapOptions options);
// Returns the regression metrics of `area_pred` on the images whose `area` is positive, or an empty list if none is.
std::vector<Estimate> compute_area_metrics(const Predictions& predictions, const BootstrapOptions& options);

// Returns the cells of `column` as categories: ages are binned, and blank cells become `unknown`.
Strings read_categorical_column(const Table& table, const std::string& column);

}  // namespace cxrsev
