#include "cxrsev/commands/ensemble.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/file_access_tracker.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/pipeline/evaluation/labeled_predictions.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"
#include "cxrsev/pipeline/outputs.hpp"
#include "cxrsev/stats/comparison.hpp"
#include "cxrsev/stats/model_records.hpp"
#include "cxrsev/stats/voting.hpp"

namespace cxrsev {
namespace {

// The probabilities of several runs, all in the row order of `reference`.
struct AlignedPredictions {
  Predictions reference;
  std::vector<Probabilities> probabilities_by_run;
};

AlignedPredictions load_aligned_predictions(const Paths& runs, HeldOutOptions held_out, const Runtime& runtime) {
  held_out.compare_manifest = false;  // this command does not report manifest changes
  AlignedPredictions aligned_predictions;
  for (const fs::path& run : runs) {
    const Predictions predictions =
        load_predictions(PredictionSource(run), {.held_out = held_out}, runtime).predictions;
    if (aligned_predictions.probabilities_by_run.empty()) aligned_predictions.reference = predictions;
    aligned_predictions.probabilities_by_run.push_back(
        align_cases(aligned_predictions.reference, predictions).probabilities);
  }
  return aligned_predictions;
}

struct EnsembleCandidate {
  RunDirectory run;
  Probabilities probabilities;  // in the row order of the first run's validation predictions
  SelectionScore selection_score;
};

// Returns the label and hash of each validation image, keyed by id.
std::map<std::string, std::string> read_validation_fingerprints(const RunDirectory& run) {
  const Table rows = select_split(run.read_cohort(), "val").table;
  std::map<std::string, std::string> fingerprints;
  for (size_t row = 0; row < rows.size(); ++row)
    fingerprints[rows.get_column(columns::id)[row]] =
        rows.get_column(columns::label)[row] + rows.get_column(columns::hash)[row];
  return fingerprints;
}

void require_compatible_runs(const Paths& paths) {
  if (paths.size() < 2) throw InputError("an ensemble needs at least two runs, but got {}", paths.size());
  const RunDirectory first_run{paths.front()};
  std::set<fs::path> resolved_paths;
  for (const fs::path& path : paths) {
    if (EnsembleDirectory{path}.exists())
      throw InputError("{} is an ensemble; pass its members' directories instead", path.string());
    const RunDirectory run{path};
    const ModelCard card = open_classifier(path).card;
    if (!resolved_paths.insert(resolve_path(path)).second) throw InputError("{} is listed twice", path.string());
    if (!run.is_finished()) throw InputError("{} has not finished training", path.string());
    run.require_weights();
    if (card.classes != first_run.read_model_card().classes ||
        card.positive_class != first_run.read_model_card().positive_class) {
      throw InputError("{} and {} differ in their classes, the classes' order or labels, or the positive class",
                       first_run.path.string(), path.string());
    }
    if (read_validation_fingerprints(run) != read_validation_fingerprints(first_run)) {
      throw InputError(
          "{} and {} have different validation images, so their metrics are not comparable; train them on the same "
          "split",
          first_run.path.string(), path.string());
    }
  }
}

// Throws if `directory` holds a different ensemble. Its members may be the only copies of their runs, and stored
// results may depend on its weights.
void require_new_or_same_ensemble(const EnsembleDirectory& directory, const std::vector<EnsembleCandidate>& members,
                                  const std::vector<double>& weights) {
  const auto read_history_text = [](const RunDirectory& run) {
    return file_exists(run.history_file()) ? format_csv(run.read_history().table()) : "";
  };
  bool has_same_members = !fs::exists(directory.get_member(members.size()).path);
  for (size_t i = 0; i < members.size(); ++i) {
    has_same_members =
        has_same_members && (!fs::exists(directory.get_member(i).path) ||
                             read_history_text(directory.get_member(i)) == read_history_text(members[i].run));
  }
  if (!has_same_members)
    throw InputError("{} contains different members; choose another --out", directory.path.string());
  if (directory.exists() && directory.read_voting_weights() != weights)
    throw InputError("{} contains an ensemble with different weights; choose another --out, or remove it",
                     directory.path.string());
}

void store_ensemble_member(const RunDirectory& run, const RunDirectory& member) {
  if (!fs::exists(member.path)) {
    const RunDirectory staging{member.path.parent_path() / ".member"};
    fs::remove_all(staging.path);
    run.link_files_into(staging);
    write_json(staging.config_file(), config_to_json(load_config(run.config_file()), member.path));
    fs::rename(staging.path, member.path);
  }
  for (const fs::path& file : member.list_files()) FileAccessTracker::record_access(file);
}

// Fits weights on the test split for comparison only. The ensemble never uses them.
SelectionBias measure_selection_bias(const std::vector<EnsembleCandidate>& members, const std::vector<double>& weights,
                                     const EnsembleOptions& options, const Runtime& runtime) {
  HeldOutOptions held_out = options.test_data;
  held_out.split = "test";
  Paths runs;
  for (const EnsembleCandidate& member : members) runs.push_back(member.run.path);
  const AlignedPredictions aligned_predictions = load_aligned_predictions(runs, held_out, runtime);
  const std::vector<Probabilities>& probabilities = aligned_predictions.probabilities_by_run;
  const std::vector<int>& targets = aligned_predictions.reference.cases.targets;
  const auto compute_test_metric = [&](const std::vector<double>& voting_weights) {
    return compute_selection_score(soft_vote(probabilities, voting_weights), targets, options.select_by).metric_value;
  };
  const std::vector<double> test_weights = fit_voting_weights(probabilities, targets, options.select_by);
  return {.image_count = targets.size(),
          .fitted_on_val = {weights, compute_test_metric(weights)},
          .fitted_on_test = {test_weights, compute_test_metric(test_weights)}};
}

size_t resolve_member_count(const EnsembleOptions& options) {
  const size_t member_count =
      options.member_count ? *options.member_count : std::min<size_t>(3, options.run_directories.size());
  if (member_count > options.run_directories.size())
    throw InputError("--members {} is more than the {} runs", member_count, options.run_directories.size());
  if (member_count > max_weighted_member_count && (options.voting == "weighted" || options.measure_optimism)) {
    throw InputError("voting weights are fitted for up to {} members, but got {}; --voting mean has no limit",
                     max_weighted_member_count, member_count);
  }
  return member_count;
}

}  // namespace

std::vector<OutputSpec> list_ensemble_outputs(const EnsembleOptions& options) {
  return {describe_ensemble_output(options.output_directory)};
}

EnsembleResult run_ensemble(const EnsembleOptions& options, const Runtime& runtime) {
  require_compatible_runs(options.run_directories);
  const size_t member_count = resolve_member_count(options);

  const auto [reference, probabilities_by_run] = load_aligned_predictions(options.run_directories, {}, runtime);
  const std::vector<int>& targets = reference.cases.targets;
  std::vector<EnsembleCandidate> members;
  for (size_t i = 0; i < probabilities_by_run.size(); ++i)
    members.push_back({{options.run_directories[i]},
                       probabilities_by_run[i],
                       compute_selection_score(probabilities_by_run[i], targets, options.select_by)});
  std::ranges::stable_sort(members, std::greater(), &EnsembleCandidate::selection_score);

  std::vector<Probabilities> member_probabilities;
  for (size_t i = 0; i < member_count; ++i) member_probabilities.push_back(members[i].probabilities);
  const std::vector<double> weights = options.voting == "mean"
                                          ? std::vector(member_count, 1 / static_cast<double>(member_count))
                                          : fit_voting_weights(member_probabilities, targets, options.select_by);
  const Probabilities ensemble_probabilities = soft_vote(member_probabilities, weights);

  EnsembleResult result{
      .voting = options.voting,
      .select_by = options.select_by,
      .validation_image_count = targets.size(),
      .validation_metric = compute_selection_score(ensemble_probabilities, targets, options.select_by).metric_value};
  for (size_t i = 0; i < members.size(); ++i) {
    result.runs.push_back(
        {.relative_path = resolve_path(members[i].run.path).lexically_relative(resolve_path(options.output_directory)),
         .model_name = members[i].run.read_model_card().spec.name,
         .validation_metric = members[i].selection_score.metric_value,
         .weight = i < member_count ? std::optional(weights[i]) : std::nullopt});
  }
  members.resize(member_count);

  const EnsembleDirectory directory{options.output_directory};
  require_new_or_same_ensemble(directory, members, weights);
  if (options.measure_optimism) result.selection_bias = measure_selection_bias(members, weights, options, runtime);
  std::vector<RunDirectory> stored_members;
  for (size_t i = 0; i < member_count; ++i)
    store_ensemble_member(members[i].run, stored_members.emplace_back(directory.get_member(i)));
  Table predictions = build_predictions_table(reference.table, reference.classes, ensemble_probabilities);
  set_model_id(predictions, compute_ensemble_id(stored_members, weights));
  write_csv(directory.get_predictions_file(), predictions);
  write_json(directory.get_record_file(), ensemble_result_to_json(result));
  return result;
}

Json ensemble_result_to_json(const EnsembleResult& result) {
  Json record{{"format_version", ensemble_format_version},
              {"voting", result.voting},
              {"selected_by", result.select_by},
              {"split", "val"},
              {"images", result.validation_image_count},
              {"val", result.validation_metric},
              {"members", Json::array()},
              {"not_chosen", Json::array()}};
  for (const RankedRun& run : result.runs) {
    Json entry{{"run", run.relative_path.string()}, {"model", run.model_name}, {"val", run.validation_metric}};
    if (run.weight) entry["weight"] = *run.weight;
    record[run.weight ? "members" : "not_chosen"].push_back(entry);
  }
  if (const auto& bias = result.selection_bias) {
    record["test_optimism"] = {
        {"images", bias->image_count},
        {"chosen_on_val", {{"weights", bias->fitted_on_val.weights}, {"test", bias->fitted_on_val.test_metric}}},
        {"chosen_on_test", {{"weights", bias->fitted_on_test.weights}, {"test", bias->fitted_on_test.test_metric}}},
        {"optimism", bias->get_optimism()}};
  }
  return record;
}

}  // namespace cxrsev
