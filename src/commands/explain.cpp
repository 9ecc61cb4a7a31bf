#include "cxrsev/commands/explain.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/overlay.hpp"
#include "cxrsev/models/registry.hpp"
#include "cxrsev/pipeline/evaluation/estimate_formats.hpp"
#include "cxrsev/pipeline/image_outputs.hpp"
#include "cxrsev/pipeline/inference.hpp"
#include "cxrsev/pipeline/inputs/held_out.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {
namespace {

SaliencyMethod parse_saliency_method(const std::string& name) {
  static const std::map<std::string, SaliencyMethod> methods{{"grad-cam", SaliencyMethod::grad_cam},
                                                             {"rollout", SaliencyMethod::attention_rollout},
                                                             {"opacity", SaliencyMethod::opacity}};
  return methods.at(name);
}

void check_explain_options(const ModelArtifact& model, const ExplainOptions& options) {
  const Strings classes = get_class_names(model.card.classes);
  if (!options.target_class.empty() && !contains(classes, options.target_class))
    throw InputError("--class {}: unknown class; the classes are {}", options.target_class, join(classes));
  if (options.method == "grad-cam") return;
  if (!options.target_class.empty())
    throw InputError("{} is the same for every class; --class requires --method grad-cam", options.method);
  for (const RunDirectory& run : model.voting_runs) {
    const ModelSpec spec = run.read_model_card().spec;
    if (options.method == "opacity" && !spec.dense)
      throw InputError("{} has no opacity map; --method opacity requires a run trained with model.objective=extent",
                       run.path.string());
    if (options.method == "rollout" && (!get_model_traits(spec.name).is_vit || spec.dense))
      throw InputError("rollout requires a ViT's class token, which {} {}; use --method grad-cam", spec.name,
                       spec.dense ? "does not use with model.objective=extent" : "lacks");
  }
}

// Returns each row's overlay path relative to the output directory, or an empty string if the row gets no overlay.
Strings assign_overlay_file_names(const Table& rows, std::optional<int> max_overlays_per_label) {
  const Strings labels = rows.get_column_or_blank(columns::label);
  std::map<std::string, int> counts_by_label;
  Strings names;
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool has_overlay = !max_overlays_per_label || ++counts_by_label[labels[row]] <= *max_overlays_per_label;
    names.push_back(has_overlay ? "overlays/" + sanitize_file_name(rows.get_column(columns::id)[row]) + ".png" : "");
  }
  return names;
}

void reserve_explain_outputs(const ExplanationDirectory& directory, const Strings& overlays) {
  Paths output_files{directory.get_table_file(), directory.get_summary_file()};
  for (const std::string& name : overlays) {
    if (!name.empty()) output_files.push_back(directory.path / name);
  }
  check_distinct_output_files(output_files);
  OutputGuard::reserve_files(output_files);
}

// Computes the saliency maps of a classifier at a common size, [map_size, map_size].
struct SaliencyMaps {
  const ModelArtifact& model;
  const InferenceResult& inference;
  SaliencyMethod method;
  Strings classes = get_class_names(model.card.classes);
  int map_size =
      std::max(224, std::ranges::max_element(inference.predictors, {}, &Predictor::resized_size)->resized_size());

  std::vector<float> compute_map(size_t row, const std::string& class_name) const {
    std::vector<float> sum(static_cast<size_t>(map_size) * map_size);
    for (size_t member_index = 0; member_index < model.voting_weights.size(); ++member_index) {
      const std::vector<float> saliency = inference.predictors[member_index].compute_saliency_map(
          row, find_index(classes, class_name).value_or(0), map_size);
      for (size_t i = 0; i < sum.size(); ++i)
        sum[i] += static_cast<float>(model.voting_weights[member_index]) * saliency[i];
    }
    if (method == SaliencyMethod::opacity) return sum;  // opacity values are absolute, so they are not normalized
    const float peak = std::ranges::max(sum);
    for (float& value : sum) value = peak > 0 ? value / peak : 0;
    return sum;
  }
};

// Adds the peak and localization columns to `table`, which must have the columns `explained` and `overlay`, and writes
// the overlays.
void localize_and_write_overlays(const SaliencyMaps& maps, const fs::path& output_directory, Table& table) {
  const Table& rows = maps.inference.rows;
  const Paths files = get_image_paths(rows);
  const auto boxes = read_boxes(rows);
  const Strings masks = rows.get_column_or_blank(columns::mask);
  const Strings& explained_classes = table.get_column("explained");
  const Strings& overlays = table.get_column("overlay");
  const int map_size = maps.map_size;

  OptionalNumbers peak_x(rows.size());
  OptionalNumbers peak_y(rows.size());
  std::vector<std::optional<Localization>> box_localizations(rows.size());
  std::vector<std::optional<Localization>> lung_localizations(rows.size());
  ProgressBar progress("computing saliency maps", rows.size());
  parallel_for(rows.size(), [&](size_t row) {
    const std::vector<float> saliency = maps.compute_map(row, explained_classes[row]);
    const Image image = overlays[row].empty() ? Image{maps.inference.image_metadata[row]}
                                              : read_image(files[row], maps.model.card.image_domain.rendering_version);
    const Pixels lung_mask = masks[row].empty() ? Pixels() : read_nonempty_mask(masks[row], image.metadata, map_size);
    if (const auto peak = find_saliency_peak(saliency)) {
      const auto peak_cell = std::div(static_cast<int>(*peak), map_size);
      const Box pixel =
          to_stored_orientation({std::floor((peak_cell.rem + 0.5) * image.metadata.columns / map_size),
                                 std::floor((peak_cell.quot + 0.5) * image.metadata.rows / map_size), 1, 1},
                                image.metadata);
      peak_x[row] = pixel.x;
      peak_y[row] = pixel.y;
    }
    if (!boxes[row].empty())
      box_localizations[row] = compute_localization(saliency, render_box_mask(boxes[row], image.metadata, map_size));
    if (!lung_mask.empty()) lung_localizations[row] = compute_localization(saliency, lung_mask);
    if (!overlays[row].empty())
      write_file(output_directory / overlays[row], encode_overlay(image, saliency, boxes[row], lung_mask));
    progress.advance();
  });
  table.set_column("peak_x", peak_x);
  table.set_column("peak_y", peak_y);
  set_localization_columns(table, "boxes", box_localizations);
  set_localization_columns(table, "lungs", lung_localizations);
}

// With `--split all`, training images get overlays but are not evaluated. With `--split val` or `--split test`,
// filter_training_overlap() rejects or excludes them.
SplitRows select_rows_to_explain(const ModelArtifact& model, const ExplainOptions& options) {
  const Table manifest = read_input_rows(options.image_paths, {});
  if (manifest.file().empty() && !contains({"", "all"}, options.split)) throw InputError("--split requires a manifest");
  SplitRows split_rows = select_split(manifest, options.split);
  attach_auxiliary_inputs(split_rows.table, options.auxiliary_inputs);
  if (contains({"val", "test"}, split_rows.name) && options.predictions_file.empty())
    split_rows.table =
        filter_training_overlap(model.runs, split_rows, {.exclude_training_overlap = options.exclude_training_overlap});
  return split_rows;
}

// Reads all boxes and masks first, so that an invalid one stops the command before anything is written.
Table select_rows_with_valid_regions(const Table& rows, bool skip_unreadable) {
  const Paths files = get_image_paths(rows);
  const auto boxes = read_boxes(rows);
  const Strings masks = rows.get_column_or_blank(columns::mask);
  const Strings errors = for_each_image(rows.size(), [&](size_t i) {
    require_boxes_within_image(boxes[i], files[i]);
    if (!masks[i].empty()) read_nonempty_mask(masks[i], {}, 224);
  });
  return select_readable_rows(rows, errors, skip_unreadable);
}

}  // namespace

bool has_predict_overlays(const fs::path& directory, const fs::path& predictions_file) {
  const fs::path summary_file = ExplanationDirectory{directory}.get_summary_file();
  if (!fs::is_regular_file(summary_file)) return false;
  const Json summary = read_json(summary_file);
  if (summary.contains("command")) return summary["command"] == "predict";
  // Release 0.1.0 recorded no command.
  return summary.contains("method") && summary["method"] == "opacity" && fs::exists(predictions_file);
}

std::vector<OutputSpec> list_explain_outputs(const ExplainOptions& options) {
  return {describe_explanation_output(options.output_directory)};
}

ExplainResult run_explain(const ExplainOptions& options, const Runtime& runtime) {
  const ModelArtifact model = open_classifier(options.model_directory);
  check_explain_options(model, options);
  check_output_outside_inputs(options.output_directory, options.image_paths);
  const auto [split, input_rows] = select_rows_to_explain(model, options);
  const Table rows = select_rows_with_valid_regions(input_rows, options.skip_unreadable);
  const ExplanationDirectory directory{options.output_directory};
  const SaliencyMethod method = parse_saliency_method(options.method);
  const InferenceResult inference = run_inference({model}, rows,
                                                  {.skip_unreadable = options.skip_unreadable,
                                                   .saliency_method = method,
                                                   .embeddings_file = options.auxiliary_inputs.embeddings_file},
                                                  runtime);
  Table table = inference.predictions.front();
  table.set_column("explained", options.target_class.empty() && method == SaliencyMethod::grad_cam
                                    ? table.get_column(columns::decision)
                                    : Strings(table.size(), options.target_class));
  table.set_column("overlay", assign_overlay_file_names(inference.rows, options.max_overlays_per_label));

  reserve_explain_outputs(directory, table.get_column("overlay"));
  // The table is written before the overlays, so that an interrupted command still lists them as its own files.
  fs::remove(directory.get_summary_file());
  write_csv(directory.get_table_file(), table);
  if (!options.predictions_file.empty()) write_csv(options.predictions_file, inference.predictions.front());
  localize_and_write_overlays({model, inference, method}, directory.path, table);
  write_csv(directory.get_table_file(), table);

  const LeakageReport leakage = find_leakage(table);
  if (!leakage.leaked_rows.empty())
    log_info("{} images were used in training, and are not evaluated", leakage.leaked_rows.size());
  ExplainResult result{
      .split = split,
      .image_count = table.size(),
      .skipped_count = input_rows.size() - table.size(),
      .empty_saliency_count = static_cast<size_t>(std::ranges::count(table.get_column("peak_x"), "")),
      .overlay_count = table.size() - std::ranges::count(table.get_column("overlay"), ""),
      .region_metrics = compute_region_metrics(table.select_rows(leakage.held_out_rows), options.bootstrap),
      .decision_counts = count_values(table.get_column(columns::decision))};
  result.summary = {{model_id_column, model.id},
                    {"method", options.method},
                    {"class", options.target_class.empty() ? Json() : Json(options.target_class)},
                    {"split", split},
                    {"images", result.image_count},
                    {"skipped", result.skipped_count},
                    {"without_heat", result.empty_saliency_count},
                    {"overlays", result.overlay_count}};
  for (const auto& [region, image_count, metrics] : result.region_metrics)
    result.summary[region] = {{"images", image_count}, {"metrics", estimates_to_json(metrics)}};
  result.summary["run"] =
      resolve_path(options.model_directory).lexically_relative(resolve_path(options.output_directory)).string();
  result.summary["command"] = options.predictions_file.empty() ? "explain" : "predict";
  write_json(directory.get_summary_file(), result.summary);
  return result;
}

}  // namespace cxrsev
