#include "cxrsev/report/collect/results_directory.hpp"

#include <algorithm>

#include "cxrsev/cohort/leakage_checker.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/hash.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/formats/artifacts/explanation_directory.hpp"
#include "cxrsev/formats/artifacts/run_directory.hpp"
#include "cxrsev/formats/artifacts/sweep_directory.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "cxrsev/pipeline/evaluation/evaluation_files.hpp"
#include "cxrsev/pipeline/evaluation/prediction_source.hpp"
#include "cxrsev/pipeline/inputs/manifest_changes.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"
#include "stored_audits.hpp"
#include "unmatched_results.hpp"

namespace cxrsev {
namespace {

bool has_sweep_config_file(const fs::path& directory) {
  return fs::exists(SweepDirectory{directory}.get_config_file());
}

// Returns whether `file` has a generic name, so that its result is named after its directory.
bool is_named_after_directory(const fs::path& file) {
  return file.stem() == "predictions" || file.stem() == "probabilities";
}

// Returns the rows that have a label. An unlabeled row, such as a spreadsheet's totals row, is not part of the cohort.
Table select_labeled_manifest_rows(const Table& manifest) {
  const Strings& labels = manifest.get_column(columns::label);
  RowIndices rows;
  for (size_t row = 0; row < labels.size(); ++row) {
    if (!labels[row].empty()) rows.push_back(row);
  }
  return manifest.select_rows(rows);
}

// Returns the config values by SECTION.KEY. It omits file paths, which would make the report depend on the directory's
// location, and the class settings, which the per-class tables show in more detail.
std::map<std::string, std::string> collect_reported_settings(const Config& config, const ModelCard& card) {
  std::map<std::string, std::string> settings;
  const Json document = config_to_json(config, "/");
  for (const auto& [section, keys] : document.items()) {
    for (const auto& [key, value] : keys.items())
      settings[fmt::format("{}.{}", section, key)] = format_json_unquoted(value);
  }
  for (const char* key :
       {"data.manifest", "data.classes", "data.positive", "data.skip_unreadable", "data.masks", "data.embeddings"})
    settings.erase(key);
  if (card.spec.encoder.empty()) settings["model.encoder"] = settings["model.modalities"] = "none";
  if (config.model.weights.kind == WeightsSource::Kind::path)
    settings["model.weights"] = "file " + card.initial_weights_hash.substr(0, 8);
  return settings;
}

StoredEnsemble read_stored_ensemble(const std::string& name, const fs::path& file) try {
  const Json record = read_json(file);
  StoredEnsemble ensemble{.name = name, .metric_name = record.at("selected_by"), .validation_metric = record.at("val")};
  for (const Json& member : record.at("members"))
    ensemble.members.push_back({member.at("model"), member.at("weight"), member.at("val")});
  if (!record.contains("test_optimism")) return ensemble;
  for (const std::string split : {"val", "test"}) {
    const Json& selection = record["test_optimism"].at("chosen_on_" + split);
    ensemble.weight_selections.push_back({split, selection.at("weights"), selection.at("test")});
  }
  return ensemble;
} catch (const Json::exception& error) {
  throw InputError("{} is corrupt: {}", file.string(), error.what());
}

// Accumulates `results`. Call process_file() for every file under the root directory, then sort `results.manifests`,
// and then call finalize_results() once.
class ResultsDirectoryReader {
 public:
  explicit ResultsDirectoryReader(fs::path root) : root_directory_(std::move(root)) {}

  void process_file(const fs::path& file) {
    const fs::path directory = file.parent_path();
    const std::string name = file.filename().string();
    if (is_skipped_file(file)) return;
    if (directory.filename() == "synthetic-data") {
      results.is_synthetic = true;
    } else if (name == "trials.csv" && has_sweep_config_file(directory)) {
      results.sweeps.push_back({get_result_name(directory, "sweep"), record_table_hash(read_csv(file, {"trial"}))});
    } else if (RunDirectory{directory}.is_started() &&
               std::ranges::count(RunDirectory{directory}.list_files(), file) > 0) {
      if (name == "history.csv") read_run({directory});
    } else if (const EnsembleDirectory ensemble{directory};
               file == ensemble.get_predictions_file() && ensemble.exists()) {
      results.ensembles.push_back(
          read_stored_ensemble(get_result_name(directory, "ensemble"), ensemble.get_record_file()));
      const ModelArtifact model = open_model(directory);
      model_ids_.push_back(model.id);
      results.classification_predictions.push_back({get_result_name(directory, "ensemble"),
                                                    record_table_hash(model.read_validation_predictions()),
                                                    model.card.positive_class, true});
    } else if (const ExplanationDirectory explanation{directory}; file == explanation.get_table_file()) {
      read_explanation(explanation);
    } else if (name == "audit.json" && fs::exists(directory / "formats.csv")) {
      const Json record = read_json(file);
      audits_.push_back(
          {get_result_name(directory, "audit"),
           record.contains(manifest_hash_column) ? format_json_unquoted(record[manifest_hash_column]) : "",
           record_table_hash(read_csv(directory / "duplicates.csv", {columns::id})),
           record_table_hash(read_csv(directory / "formats.csv", {columns::id}))});
    } else if (to_lower(file.extension().string()) == ".csv") {
      read_table(file);
    } else if (name.ends_with(".tiers.json")) {
      tier_record_files_.push_back(file);
    }
  }

  void add_manifest(const fs::path& file) { results.manifests.push_back(record_table_hash(read_manifest(file))); }

  // Matches the audits, runs and tier thresholds to the manifests.
  void finalize_results() {
    warn_unmatched_results(model_ids_, results);
    apply_stored_audits(audits_, results);
    for (Table& manifest : results.manifests) manifest = select_labeled_manifest_rows(manifest);
    for (const auto& [changes, names] : runs_by_manifest_changes_)
      results.warnings.push_back(fmt::format("{}: {}.", join(names), changes));
    // If there are several threshold files, it is unknown which one belongs to the cohort.
    if (tier_record_files_.size() != 1) return;
    for (const Json& threshold : read_json(tier_record_files_.front()).value("thresholds", Json())) {
      if (threshold.is_number()) results.tier_thresholds.push_back(threshold);
    }
  }

  ResultsDirectory results;

 private:
  // Returns whether `file` belongs to a sweep trial other than the best, an ensemble member or another report, or holds
  // the internal predictions that are read with their external evaluation.
  bool is_skipped_file(const fs::path& file) const {
    const fs::path directory = file.parent_path();
    const fs::path parent = directory.parent_path();
    const bool is_in_trial =
        directory != root_directory_ && has_sweep_config_file(parent) && directory.filename() != "best";
    const bool is_in_member = directory != root_directory_ && directory.filename().string().starts_with("member-") &&
                              EnsembleDirectory{parent}.exists();
    const bool is_internal_predictions =
        file.filename() == internal_predictions_file_name && file_exists(directory / "metrics.json");
    const bool is_in_report = directory.filename() == "tables" && fs::exists(parent / "report.json");
    return is_in_trial || is_in_member || is_internal_predictions || is_in_report;
  }

  // Returns `path` relative to the root directory, or `root_name` for the root itself. A sweep's best trial is named
  // after the sweep.
  std::string get_result_name(const fs::path& path, const char* root_name) const {
    const fs::path result_path =
        path != root_directory_ && path.filename() == "best" && has_sweep_config_file(path.parent_path())
            ? path.parent_path()
            : path;
    return result_path == root_directory_ ? root_name : result_path.lexically_relative(root_directory_).string();
  }

  Table record_table_hash(Table table) {
    const fs::path relative_path = fs::path(table.file()).lexically_relative(root_directory_);
    const bool is_outside = relative_path.empty() || *relative_path.begin() == "..";
    results.table_hashes[is_outside ? fs::path(table.file()).filename() : relative_path] =
        hash_bytes(read_file(table.file(), 1000 * megabyte)).to_hex();
    return table;
  }

  void read_run(const RunDirectory& run) {
    const ModelArtifact model = open_model(run.path);
    model_ids_.push_back(model.id);
    const ModelCard& card = model.card;
    const Config config = load_config(run.config_file());
    const History history(record_table_hash(read_csv(run.history_file(), {"epoch"})));
    if (history.epoch_count() == 0) throw InputError("{} has no epochs", run.history_file().string());
    const std::string name = get_result_name(run.path, "model");
    results.runs.push_back(
        {{name, card.spec.name, get_class_names(card.classes), static_cast<double>(card.parameter_count),
          config.train.lr, config.train.weight_decay, history.table(), history.find_best_epoch(config.train.select_by),
          collect_reported_settings(config, card)},
         card,
         config,
         run.is_finished() ? read_json(run.summary_file()) : Json::object()});
    if (const std::string changes = format_manifest_changes(model, manifest_cache_); !changes.empty())
      runs_by_manifest_changes_[changes].push_back(name);
    const bool is_classification = get_task(card).predicts_classes();
    if (!is_classification) results.runs.back().cohort = record_table_hash(run.read_cohort());
    (is_classification ? results.classification_predictions : results.regression_predictions)
        .push_back({name, record_table_hash(model.read_validation_predictions()), card.positive_class, true,
                    is_classification ? "" : name});
  }

  void read_profile(const fs::path& file) {
    Table& table = results.profiles.emplace_back(record_table_hash(read_csv(file, {"latency_ms"})));
    Strings run_names = table.get_column_or_blank("run");
    if (run_names.size() == 1 && !run_names[0].empty())
      check_source_model_id(table, resolve_path(file.parent_path() / run_names[0]));
    for (std::string& run_name : run_names)
      run_name = run_name.empty() ? "" : get_result_name(resolve_path(file.parent_path() / run_name), "model");
    table.set_column("run", run_names);
  }

  std::string get_table_name(const fs::path& file) const {
    return get_result_name(is_named_after_directory(file) ? file.parent_path() : fs::path(file).replace_extension(),
                           "model");
  }

  std::string find_run_name(const Table& predictions) const {
    const fs::path run_directory = find_source_model_directory(predictions.file());
    check_source_model_id(predictions, run_directory);
    return run_directory.empty() ? "" : get_result_name(run_directory, "model");
  }

  void read_explanation(const ExplanationDirectory& explanation) {
    if (!file_exists(explanation.get_summary_file())) return;
    const Json summary = read_json(explanation.get_summary_file());
    results.saliency_maps.push_back({get_result_name(explanation.path, "model"),
                                     summary.contains("method") ? format_json_unquoted(summary["method"]) : "",
                                     record_table_hash(read_image_table(explanation.get_table_file()))});
    if (summary.contains("run"))
      check_source_model_id(results.saliency_maps.back().table,
                            resolve_path(explanation.path / format_json_unquoted(summary["run"])));
  }

  void read_regression_predictions(const fs::path& file) {
    Table table = read_image_table(file);
    // Predictions without target values cannot be evaluated.
    const Strings targets = list_regression_targets(table.column_names());
    const auto is_blank = [&](const std::string& target) { return count_values(table.get_column(target)).empty(); };
    if (!targets.empty() && std::ranges::all_of(targets, is_blank)) return;
    const std::string run_name = find_run_name(table);
    results.regression_predictions.push_back(
        {.name = get_table_name(file), .table = record_table_hash(std::move(table)), .run_name = run_name});
  }

  // Determines the type of a CSV file from its header, and reads it.
  void read_table(const fs::path& file) {
    if (const std::string manifest_name = find_changed_manifest(file, manifest_cache_); !manifest_name.empty()) {
      results.warnings.push_back(
          fmt::format("{} is excluded, because {} has changed since the evaluation; run cxrsev evaluate again.",
                      get_table_name(file), manifest_name));
      record_table_hash(read_image_table(file));
      return;
    }
    if (has_regression_or_dice_columns(read_csv_header(file, {columns::id}))) {
      read_regression_predictions(file);
      return;
    }
    Strings header = read_csv_header(file, {columns::label});
    const bool has_probabilities = std::ranges::any_of(header, is_probability_column);
    std::ranges::transform(header, header.begin(), normalize_column_name);
    if (header.empty() && contains(read_csv_header(file, {"latency_ms"}), "attention_gflops")) read_profile(file);
    if (header.empty() || file.filename() == "responses.csv") return;
    const auto has_any_column = [&](const Strings& names) {
      return std::ranges::find_first_of(header, names) != header.end();
    };
    const bool is_predictions = has_probabilities || has_any_column({columns::decision, "p1"});
    if (!has_any_column({columns::id}) ||
        (!is_predictions && !has_any_column({columns::split, columns::area, columns::path}))) {
      results.unrecognized_tables.push_back(get_result_name(file, ""));
      return;
    }
    if (!is_predictions) {
      add_manifest(file);
      return;
    }
    if (has_any_column({normalize_column_name("boxes_share_inside")}) && has_any_column({"overlay"})) {
      // This is the output of `explain`, pooled over several folds.
      results.saliency_maps.push_back({get_table_name(file), "", record_table_hash(read_image_table(file))});
      return;
    }
    read_classification_predictions(file, has_probabilities);
  }

  // A table with neither class probabilities nor decisions holds the branch probabilities of cross-inference.
  void read_classification_predictions(const fs::path& file, bool has_probabilities) {
    Table table = read_image_table(file);
    if (count_values(table.get_column(columns::label)).empty()) return;
    const std::string name = get_table_name(file);
    if (!has_probabilities && !table.has_column(columns::decision)) {
      const LeakageReport leakage = find_leakage(record_table_hash(table));
      if (leakage.leaked_rows.empty()) {
        results.branch_probabilities.push_back({name, std::move(table)});
      } else {
        results.warnings.push_back(fmt::format("{} is excluded, because {} of its images were used in training.", name,
                                               leakage.leaked_rows.size()));
      }
      return;
    }
    const fs::path metrics_file = file.parent_path() / "metrics.json";
    const Json metrics = is_named_after_directory(file) && file_exists(metrics_file) ? read_json(metrics_file) : Json();
    const bool has_positive_class = metrics.contains("positive") && metrics["positive"].is_string();
    StoredPredictions predictions{name, record_table_hash(std::move(table)),
                                  has_positive_class ? format_json_unquoted(metrics["positive"]) : ""};
    predictions.run_name = find_run_name(predictions.table);
    const fs::path internal_file = file.parent_path() / internal_predictions_file_name;
    if (metrics.contains("gap") && file_exists(internal_file))
      predictions.internal_predictions = record_table_hash(read_image_table(internal_file));
    results.classification_predictions.push_back(std::move(predictions));
  }

  fs::path root_directory_;
  ManifestCache manifest_cache_;
  Strings model_ids_;  // of the runs and ensembles
  std::vector<StoredAudit> audits_;
  std::map<std::string, Strings> runs_by_manifest_changes_;
  Paths tier_record_files_;
};

}  // namespace

bool StoredPredictions::accepts_positive_class(const std::string& label) const {
  const Strings labels = list_distinct_labels(table.get_column(columns::label));
  return labels.size() <= 2 && contains(labels, label);
}

ResultsDirectory read_results_directory(const fs::path& directory, const fs::path& manifest_file) {
  const fs::path root = resolve_path(directory);
  ResultsDirectoryReader reader(root);
  for (const fs::path& file : list_files(root)) reader.process_file(file);
  auto& manifests = reader.results.manifests;
  std::ranges::stable_sort(manifests, {}, [&](const Table& table) {
    const auto was_trained_on_table = [&](const StoredRun& run) {
      return resolve_path(run.config.data.manifest) == resolve_path(table.file());
    };
    return std::tuple(std::ranges::none_of(reader.results.runs, was_trained_on_table),
                      !table.has_column(columns::split), !contains(table.get_column(columns::label), tier_labels[0]),
                      ~table.size());  // ~ sorts in descending order
  });
  if (!manifest_file.empty()) {
    reader.add_manifest(resolve_path(manifest_file));
    std::ranges::rotate(manifests, manifests.end() - 1);
  }
  reader.finalize_results();
  return std::move(reader.results);
}

}  // namespace cxrsev
