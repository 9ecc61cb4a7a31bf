#include "cxrsev/pipeline/inputs/training_data.hpp"

#include <algorithm>

#include "cxrsev/cohort/augmented_images.hpp"
#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/leakage_checker.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/models/registry.hpp"
#include "cxrsev/pipeline/inputs/auxiliary_inputs.hpp"
#include "cxrsev/pipeline/inputs/image_caching.hpp"
#include "image_checks.hpp"

namespace cxrsev {
namespace {

void configure_view_balancing(const Table& rows, TrainingData& data) {
  if (count_values(select_split(rows, "train").table.get_column_or_blank(columns::view)).size() < 2) {
    throw InputError("train.view_balanced requires two or more views in the view column of {}", rows.file());
  }
  data.hashed_columns.emplace_back(columns::view);
}

// Calls the task's prepare_targets(), which stores the target metadata in `data`. Returns the train and val rows that
// have targets.
Table load_labeled_cohort(const TrainingDataRequest& request, TrainingData& data) {
  const Table manifest = read_configured_manifest(request.config);
  check_augmented_image_splits(manifest);
  Table rows = request.task->prepare_targets(request.config, manifest, data);
  if (request.needs_views) configure_view_balancing(rows, data);
  return rows;
}

// Each member has one entry per row, or none if training does not use it.
struct TrainingInputs {
  CachedFiles images;
  CachedFiles masks;
  RowZoneEmbeddings zone_embeddings;

  // Returns the first error of each row.
  Strings collect_errors() const {
    Strings first_errors = images.errors;
    for (const Strings* input_errors : {&masks.errors, &zone_embeddings.errors}) {
      for (size_t row = 0; row < input_errors->size(); ++row) {
        if (first_errors[row].empty()) first_errors[row] = (*input_errors)[row];
      }
    }
    return first_errors;
  }
};

CachedFiles cache_and_validate_masks(const Table& rows, const TrainingDataRequest& request, const Runtime& runtime) {
  const DataConfig& config = request.config;
  const int resized_size = config.get_resized_size();
  const Strings files = require_mask_column(rows);
  CachedFiles masks =
      cache_mask_files(files, get_image_paths(rows), {resized_size, request.rendering_version}, runtime);
  Strings defects(rows.size());
  masks.errors = for_each_image(rows.size(), [&](size_t row) {
    const auto& entry = masks.entries[row];
    if (!entry) throw InputError("{}", masks.errors[row]);
    Pixels mask(static_cast<size_t>(resized_size) * resized_size);
    entry->read(mask);
    defects[row] = find_mask_defect(mask, resized_size);
    if (config.lung_masked) require_nonempty_lung_mask(mask, files[row]);
  });
  report_mask_defects(rows.get_column(columns::id), defects);
  return masks;
}

TrainingInputs load_training_inputs(Table& rows, const TrainingDataRequest& request, const Runtime& runtime,
                                    TrainingData& data) {
  const DataConfig& config = request.config;
  const auto add_hash_column = [&](const char* column, const std::vector<Digest>& hashes) {
    Strings cells;
    for (const Digest& hash : hashes) cells.push_back(hash.to_hex());
    rows.set_column(column, std::move(cells));
    if (!contains(data.hashed_columns, column)) data.hashed_columns.emplace_back(column);
  };
  attach_auxiliary_inputs(rows, {config.masks, config.embeddings});
  TrainingInputs inputs;
  if (request.needs_zone_embeddings) {
    inputs.zone_embeddings = load_row_zone_embeddings(rows, config.embeddings);
    data.zone_embedding_dim = inputs.zone_embeddings.embedding_dim;
    data.zone_embedding_source_hash = inputs.zone_embeddings.source_hash;
    std::vector<Digest> hashes;
    for (const auto& values : inputs.zone_embeddings.values_by_row)
      hashes.push_back(hash_bytes(as_byte_view(std::span(values))));
    add_hash_column("zones_hash", hashes);
  }
  if (request.needs_lung_masks) {
    inputs.masks = cache_and_validate_masks(rows, request, runtime);
    add_hash_column("mask_hash", inputs.masks.hashes);
  }
  inputs.images =
      cache_image_files(get_image_paths(rows), {config.get_resized_size(), request.rendering_version}, runtime);
  add_hash_column("hash", inputs.images.hashes);
  // Only a new run records the image domain, and a new run always has the current rendering version.
  if (request.rendering_version == current_rendering_version)
    data.image_domain = describe_training_images(
        rows, read_image_domains(get_image_paths(rows), inputs.images, runtime), request.rendering_version);
  if (request.task->target_mask_source == TargetMaskSource::boxes) {
    inputs.masks =
        cache_box_masks(rows, inputs.images, {config.get_resized_size(), request.rendering_version}, runtime);
    add_hash_column("mask_hash", inputs.masks.hashes);
  }
  return inputs;
}

LabeledImages select_split_images(const Table& rows, const TrainingInputs& inputs, const std::string& split,
                                  const Strings& classes) {
  const Strings& splits = rows.get_column(columns::split);
  const Strings errors = inputs.collect_errors();
  const auto append_entry = [](const CachedFiles& cached_files, size_t row, std::vector<CachedImage>& entries) {
    if (cached_files.entries.empty()) return;
    if (const auto& entry = cached_files.entries[row]) entries.push_back(*entry);
  };
  LabeledImages images;
  RowIndices readable_rows;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (splits[row] != split || !errors[row].empty()) continue;
    readable_rows.push_back(row);
    append_entry(inputs.images, row, images.images);
    append_entry(inputs.masks, row, images.masks);
    if (inputs.zone_embeddings.embedding_dim > 0)
      std::ranges::copy(inputs.zone_embeddings.values_by_row[row], std::back_inserter(images.zone_embeddings));
  }
  if (readable_rows.empty() && classes.empty())
    throw InputError("{}: the {} split has no usable image", rows.file(), split);
  images.rows = rows.select_rows(readable_rows);
  for (const std::string& name : classes) {
    if (contains(images.rows.get_column(columns::label), name)) continue;
    throw InputError("{}: the {} split has no readable image of the class '{}'", rows.file(), split, name);
  }
  return images;
}

void warn_about_validation_leakage(const TrainingData& data) {
  LeakageChecker checker;
  checker.add_cohort(data.train.rows);
  Table rows = data.val.rows;
  checker.mark_overlaps(rows, data.val.rows.get_column(columns::hash));
  const LeakageReport leakage = find_leakage(rows);
  for (const auto& [image_count, description] : {std::pair{leakage.leaked_rows.size(), "are copies of training images"},
                                                 {leakage.shared_patient_count, "share a patient with training"}}) {
    if (image_count > 0)
      log_warning("{} validation images {}, which biases the validation metrics optimistically", image_count,
                  description);
  }
}

}  // namespace

Table read_configured_manifest(const DataConfig& config) {
  Table manifest = read_manifest(config.manifest);
  if (config.fold > 0) set_validation_fold(manifest, config.fold);
  return manifest;
}

TrainingDataRequest::TrainingDataRequest(const Config& run_config)
    : config(run_config.data),
      task(&get_task(run_config)),
      needs_lung_masks(task->target_mask_source == TargetMaskSource::lung_masks ||
                       create_model_spec(run_config, 0).requires_masks()),
      needs_zone_embeddings(create_model_spec(run_config, 0).zone_embedding_dim > 0),
      needs_views(run_config.train.view_balanced),
      rendering_version(current_rendering_version) {}

TrainingDataRequest::TrainingDataRequest(const Config& run_config, const RunDirectory& run)
    : TrainingDataRequest(run_config) {
  if (run.is_started()) rendering_version = run.read_model_card().image_domain.rendering_version;
}

CohortSize read_cohort_size(const TrainingDataRequest& request) {
  CohortSize cohort_size{.metadata = {.zone_embedding_dim = ModelSpec::default_zone_embedding_dim}};
  ValueCounts split_counts =
      count_values(load_labeled_cohort(request, cohort_size.metadata).get_column(columns::split));
  cohort_size.train_count = split_counts["train"];
  cohort_size.val_count = split_counts["val"];
  return cohort_size;
}

std::shared_ptr<const TrainingData> TrainingDataCache::get_or_prepare(const TrainingDataRequest& request) {
  const std::scoped_lock lock(mutex_);
  constexpr size_t max_entry_count = 10;
  const auto cached_entry = std::ranges::find(entries_, request, &decltype(entries_)::value_type::first);
  if (cached_entry != entries_.end()) return cached_entry->second;
  if (entries_.size() == max_entry_count) entries_.pop_front();
  return entries_.emplace_back(request, std::make_shared<TrainingData>(prepare_training_data(request, runtime_)))
      .second;
}

TrainingData prepare_training_data(const TrainingDataRequest& request, const Runtime& runtime) {
  TrainingData data;
  Table rows = load_labeled_cohort(request, data);
  const TrainingInputs inputs = load_training_inputs(rows, request, runtime, data);
  data.skipped_images = report_unreadable_images(rows, inputs.collect_errors(), request.config.skip_unreadable,
                                                 "pass --set data.skip_unreadable=true to skip them");

  data.train = select_split_images(rows, inputs, "train", get_class_names(data.classes));
  data.val = select_split_images(rows, inputs, "val", get_class_names(data.classes));

  if (const auto lateral_count = std::ranges::count_if(rows.get_column_or_blank(columns::view), is_lateral);
      lateral_count > 0) {
    log_warning("{} of the images are lateral views, according to the manifest's view column", lateral_count);
  }
  warn_about_validation_leakage(data);
  return data;
}

}  // namespace cxrsev
