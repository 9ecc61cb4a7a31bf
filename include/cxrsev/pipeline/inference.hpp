// Runs trained models on image files. Each file is decoded once for all models.
#pragma once

#include "cxrsev/engine/inference/predictor.hpp"
#include "cxrsev/imaging/image.hpp"
#include "cxrsev/pipeline/inputs/auxiliary_inputs.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"
#include "cxrsev/pipeline/runtime.hpp"

namespace cxrsev {

struct InferenceResult {
  std::vector<Table> predictions;             // one per model; none for a segmentation model
  Table rows;                                 // the readable manifest rows, with `training_overlap`
  std::vector<ImageMetadata> image_metadata;  // one per row of `rows`
  Table skipped_rows;                         // `id` and `reason` for each unreadable image
  std::vector<Predictor> predictors;          // one per voting run; they hold the saliency maps and masks
};

struct InferenceOptions {
  bool skip_unreadable = false;
  SaliencyMethod saliency_method = SaliencyMethod::none;
  bool cache_features = false;  // stores a frozen encoder's features in the runtime's cache directory
  fs::path embeddings_file;     // required by models that fuse zone embeddings
};

// Runs each of `models` on the images of `manifest`. Lung masks are read from its `mask` column.
InferenceResult run_inference(const std::vector<ModelArtifact>& models, const Table& manifest,
                              const InferenceOptions& options, const Runtime& runtime);

// Returns one row per image of `image_paths`, which holds files, directories, or one manifest. For a manifest, its hash
// is added as a column.
Table read_input_rows(const Paths& image_paths, const AuxiliaryInputs& auxiliary_inputs);

// Combines read_input_rows() and run_inference() for one model.
InferenceResult run_inference_on_paths(const ModelArtifact& model, const Paths& image_paths,
                                       const AuxiliaryInputs& auxiliary_inputs, bool skip_unreadable,
                                       const Runtime& runtime);

}  // namespace cxrsev
