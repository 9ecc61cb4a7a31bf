// Builds the Methods section: a description of the training and the statistics, and the hashes of the inputs.
#include <fmt/format.h>

#include <algorithm>

#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/version.hpp"
#include "section.hpp"

namespace cxrsev {
namespace {

// Returns the distinct values of `get_value(run)`, joined with " or ".
template <class GetValue>
std::string join_distinct_run_values(const std::vector<StoredRun>& runs, GetValue get_value) {
  Strings values;
  for (const StoredRun& run : runs) {
    if (std::string value = get_value(run); !contains(values, value)) values.push_back(std::move(value));
  }
  return join(values, " or ");
}

std::string format_training_methods(const std::vector<StoredRun>& runs) {
  const auto format_setting = [&](const char* section, const char* key) {
    return join_distinct_run_values(runs, [&](const StoredRun& run) {
      return format_json_unquoted(config_to_json(run.config, "/")[section][key]);
    });
  };
  const auto format_summary_value = [&](const char* key) {
    return join_distinct_run_values(
        runs, [&](const StoredRun& run) { return format_json_unquoted(run.summary.value(key, Json("unrecorded"))); });
  };
  std::string text = fmt::format(
      "Models ({}) were trained at {} px for up to {} epochs, with batch size {}, optimizer {}, learning rate schedule "
      "{} and seed {}, using cxrsev {} on LibTorch {} ({}). For each model, the checkpoint with the best validation {} "
      "was selected. ",
      format_setting("model", "name"), format_setting("data", "image_size"), format_setting("train", "epochs"),
      format_setting("train", "batch_size"), format_setting("train", "optimizer"), format_setting("train", "schedule"),
      format_setting("train", "seed"), format_summary_value("cxrsev"), format_summary_value("libtorch"),
      format_summary_value("compute"), format_setting("train", "select_by"));
  if (format_setting("train", "token_drop") != "0.0" || format_setting("train", "start_scale") != "1.0") {
    text += fmt::format(
        "Until the last third of the epochs, a fraction of {} of the patch tokens was dropped, and images were "
        "progressively resized from {} of their full size. ",
        format_setting("train", "token_drop"), format_setting("train", "start_scale"));
  }
  return text;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_methods_section(const ReportData& data, ReportDocument& document) {
  const ResultsDirectory& results = data.results;
  const BootstrapOptions& bootstrap = data.options.bootstrap;
  ReportTable source_table{"sources",
                           "The input tables of this report, with their XXH3-128 hashes.",
                           {create_report_column("file"), create_report_column("hash")}};
  Digest combined_hash;
  for (const auto& [file, hash] : results.table_hashes) {
    source_table.rows.push_back({create_text_cell(file), create_text_cell(hash)});
    combined_hash = extend_hash(combined_hash, hash);
  }
  ReportTable provenance_table{
      "provenance",
      "Each model's seed, and the hashes of its labeled images, its split and its initial weights.",
      {create_report_column("model"), create_report_column("seed"), create_report_column("data"),
       create_report_column("split"), create_report_column("initial_weights")}};
  for (const auto& [model, card, config, summary, cohort] : results.runs) {
    provenance_table.rows.push_back(
        {create_text_cell(model.name), create_text_cell(std::to_string(config.train.seed)),
         create_text_cell(card.data_hash), create_text_cell(card.split_hash),
         create_text_cell(card.initial_weights_hash.empty() ? "random" : card.initial_weights_hash)});
  }

  std::string text = results.runs.empty() ? "" : format_training_methods(results.runs);
  const auto has_pruned_trials = [](const StoredSweep& sweep) {
    return contains(sweep.trials.get_column("status"), "stopped");
  };
  if (std::ranges::any_of(results.sweeps, has_pruned_trials))
    text += "Sweeps pruned their lowest-ranked trials by successive halving. ";
  size_t max_image_count = 0;
  for (const EvaluatedModel& model : data.classification_models)
    max_image_count = std::max(max_image_count, model.classification_metrics.image_count);
  for (const StoredPredictions& stored : results.regression_predictions)
    max_image_count = std::max(max_image_count, stored.table.size());
  text += fmt::format(
      "Statistics were computed with cxrsev {}. Confidence intervals are Wilson intervals for proportions of "
      "independent images, and otherwise percentile intervals from at least {} bootstrap resamples with seed {}, "
      "clustered by patient where a patient has several images. The combined hash of the input tables is {}.",
      get_program_version(), bootstrap.get_resample_count(max_image_count), bootstrap.seed, combined_hash.to_hex());
  document.add_section({.title = "Methods", .paragraphs = {text}, .tables = {provenance_table, source_table}});
}

}  // namespace cxrsev
