#include "cxrsev/pipeline/inference.hpp"

#include <algorithm>
#include <map>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "pipeline/inputs/image_checks.hpp"

namespace cxrsev {
namespace {

constexpr size_t inference_chunk_size = 64;

struct InputFormat {
  int rendering_version = 0;
  int image_size = 0;  // after resizing

  auto operator<=>(const InputFormat&) const = default;
};

InputFormat get_input_format(const Predictor& predictor) {
  return {predictor.model_card().image_domain.rendering_version, predictor.resized_size()};
}

// Reads the image, mask and zone embeddings of each row, in every input format that the predictors use. Each
// read_chunk() call replaces the inputs that get_inputs() returns.
class InferenceInputReader {
 public:
  InferenceInputReader(const Table& manifest, const std::vector<Predictor>& predictors, const fs::path& embeddings_file)
      : image_files_(get_image_paths(manifest)),
        views_(manifest.get_column_or_blank(columns::view)),
        metadata_(image_files_.size()),
        hashes_(image_files_.size()),
        mask_defects_(image_files_.size()) {
    for (const Predictor& predictor : predictors) {
      const ModelCard& card = predictor.model_card();
      inputs_by_format_.try_emplace(get_input_format(predictor));
      training_domains_.push_back(card.image_domain);
      lung_masked_ = lung_masked_ || card.spec.lung_masked;
      if (card.spec.requires_masks()) mask_files_ = require_mask_column(manifest);
      if (card.spec.zone_embedding_dim == 0) continue;
      if (zone_embeddings_.embedding_dim == 0) zone_embeddings_ = load_row_zone_embeddings(manifest, embeddings_file);
      if (zone_embeddings_.embedding_dim != card.spec.zone_embedding_dim ||
          zone_embeddings_.source_hash != card.zone_embedding_source_hash)
        throw InputError(
            "the embeddings come from a different language model or different prompts than the run's training "
            "embeddings: {} has dimension {} and source hash '{}', expected {} and '{}'",
            embeddings_file.string(), zone_embeddings_.embedding_dim, zone_embeddings_.source_hash,
            card.spec.zone_embedding_dim, card.zone_embedding_source_hash);
    }
  }

  // Stores the inputs of the readable rows. Returns one error message per row, which is empty on success.
  Strings read_chunk(size_t start_row, size_t row_count) {
    for (auto& [format, inputs] : inputs_by_format_)
      inputs = {std::vector<Pixels>(row_count), std::vector<Pixels>(row_count)};
    Strings errors = for_each_image(row_count, [&](size_t i) { read_row(start_row + i, i); });
    for (auto& [format, inputs] : inputs_by_format_) {
      for (size_t i = 0; i < row_count; ++i) {
        if (!errors[i].empty()) {
          inputs.images[i] = inputs.masks[i] = {};
        } else if (zone_embeddings_.embedding_dim > 0) {
          std::ranges::copy(zone_embeddings_.values_by_row[start_row + i], std::back_inserter(inputs.zone_embeddings));
        }
      }
      std::erase(inputs.images, Pixels());
      std::erase(inputs.masks, Pixels());
    }
    return errors;
  }

  const ImageMetadata& get_metadata(size_t row) const { return metadata_[row]; }
  const std::string& get_hash(size_t row) const { return hashes_[row]; }
  const ModelInputs& get_inputs(const Predictor& predictor) const {
    return inputs_by_format_.at(get_input_format(predictor));
  }

  void log_warnings(const Strings& ids) const {
    warn_about_unusual_images(image_files_, metadata_);
    report_mask_defects(ids, mask_defects_);
  }

 private:
  void read_row(size_t row, size_t index_in_chunk) {
    const std::string bytes = read_image_bytes(image_files_[row]);
    hashes_[row] = hash_bytes(bytes).to_hex();
    std::map<int, Image> images_by_rendering_version;
    for (auto& [format, inputs] : inputs_by_format_) {
      const auto [rendering_version, image_size] = format;
      if (!images_by_rendering_version.contains(rendering_version))
        images_by_rendering_version[rendering_version] = decode_image(bytes, image_files_[row], rendering_version);
      inputs.images[index_in_chunk] =
          render_image(images_by_rendering_version[rendering_version], image_size, image_size);
    }
    const Image& image = images_by_rendering_version.at(training_domains_.front().rendering_version);
    metadata_[row] = image.metadata;
    require_plausible_image(image, image_files_[row]);
    for (const TrainingImageDomain& training_domain : training_domains_)
      require_training_domain(training_domain, image.metadata, views_[row], image_files_[row]);
    if (zone_embeddings_.embedding_dim > 0 && !zone_embeddings_.errors[row].empty())
      throw InputError("{}", zone_embeddings_.errors[row]);
    if (mask_files_.empty()) return;
    require_mask_file(mask_files_[row], image_files_[row]);
    const Image mask = decode_mask(read_image_bytes(mask_files_[row]), mask_files_[row]);
    for (auto& [format, inputs] : inputs_by_format_) {
      const auto [rendering_version, image_size] = format;
      inputs.masks[index_in_chunk] = render_mask(
          mask, mask_files_[row], images_by_rendering_version[rendering_version].metadata, image_size, image_size);
      mask_defects_[row] = find_mask_defect(inputs.masks[index_in_chunk], image_size);
      if (lung_masked_) require_nonempty_lung_mask(inputs.masks[index_in_chunk], mask_files_[row]);
    }
  }

  Paths image_files_;
  Strings views_;
  std::vector<TrainingImageDomain> training_domains_;  // for each predictor
  std::vector<ImageMetadata> metadata_;
  Strings hashes_;
  Strings mask_files_;
  Strings mask_defects_;
  bool lung_masked_ = false;
  RowZoneEmbeddings zone_embeddings_;
  std::map<InputFormat, ModelInputs> inputs_by_format_;
};

// `predictors` holds the voting runs of all `models` in order. A segmentation model produces no table.
std::vector<Table> combine_member_predictions(const std::vector<ModelArtifact>& models,
                                              const std::vector<Predictor>& predictors, const Table& rows) {
  std::vector<Table> predictions;
  auto next_predictor = predictors.begin();
  for (const ModelArtifact& model : models) {
    if (get_task(model.card).predicts_masks()) break;
    std::vector<Table> member_predictions;
    while (member_predictions.size() < model.voting_runs.size())
      member_predictions.push_back(next_predictor++->build_predictions_table(rows));
    set_model_id(predictions.emplace_back(model.combine_predictions(member_predictions)), model.id);
  }
  return predictions;
}

}  // namespace

InferenceResult run_inference(const std::vector<ModelArtifact>& models, const Table& manifest,
                              const InferenceOptions& options, const Runtime& runtime) {
  const bool skip_unreadable = options.skip_unreadable;
  std::vector<Predictor> predictors;
  for (const ModelArtifact& model : models) {
    for (const RunDirectory& run : model.voting_runs)
      predictors.emplace_back(run, runtime.device, options.saliency_method,
                              options.cache_features ? runtime.get_cache_directory() : fs::path());
  }
  InferenceInputReader reader(manifest, predictors, options.embeddings_file);

  Strings errors;
  RowIndices readable_rows;
  ProgressBar progress("predicting", manifest.size());
  for (size_t start_row = 0; start_row < manifest.size(); start_row += inference_chunk_size) {
    const size_t row_count = std::min(inference_chunk_size, manifest.size() - start_row);
    for (std::string& error : reader.read_chunk(start_row, row_count)) {
      if (error.empty()) readable_rows.push_back(errors.size());
      errors.push_back(std::move(error));
    }
    // After an unreadable file, the remaining files are only decoded, so that the error can list all unreadable ones.
    if (skip_unreadable || readable_rows.size() == errors.size()) {
      for (Predictor& predictor : predictors) predictor.predict_batch(reader.get_inputs(predictor));
    }
    progress.advance(row_count);
  }

  InferenceResult inference;
  inference.skipped_rows = report_skipped_rows(manifest, errors, skip_unreadable);
  reader.log_warnings(manifest.get_column(columns::id));
  inference.rows = manifest.select_rows(readable_rows);
  Strings hashes;
  for (const size_t row : readable_rows) {
    inference.image_metadata.push_back(reader.get_metadata(row));
    hashes.push_back(reader.get_hash(row));
  }
  create_leakage_checker(list_runs(models)).mark_overlaps(inference.rows, hashes);
  inference.predictions = combine_member_predictions(models, predictors, inference.rows);
  inference.predictors = std::move(predictors);
  return inference;
}

Table read_input_rows(const Paths& image_paths, const AuxiliaryInputs& auxiliary_inputs) {
  Table rows = create_manifest_from_paths(image_paths);
  if (rows.file().empty()) {
    OutputGuard::add_inputs(rows.get_column(columns::path));
    if (std::ranges::any_of(rows.get_column(columns::id),
                            [](const std::string& id) { return id.find('/') != std::string::npos; })) {
      log_warning(
          "duplicate file names, so relative paths are used as ids; if the paths contain patient identifiers, pass a "
          "manifest from cxrsev index");
    }
  } else {
    record_manifest_hash(rows);
  }
  attach_auxiliary_inputs(rows, auxiliary_inputs);
  return rows;
}

InferenceResult run_inference_on_paths(const ModelArtifact& model, const Paths& image_paths,
                                       const AuxiliaryInputs& auxiliary_inputs, bool skip_unreadable,
                                       const Runtime& runtime) {
  return run_inference({model}, read_input_rows(image_paths, auxiliary_inputs),
                       {.skip_unreadable = skip_unreadable, .embeddings_file = auxiliary_inputs.embeddings_file},
                       runtime);
}

}  // namespace cxrsev
