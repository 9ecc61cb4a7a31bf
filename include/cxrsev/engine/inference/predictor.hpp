// Runs inference with a trained run. This header does not need LibTorch.
#pragma once

#include <memory>
#include <span>

#include "cxrsev/formats/artifacts/image_cache.hpp"
#include "cxrsev/formats/artifacts/run_directory.hpp"
#include "cxrsev/formats/tables/predictions.hpp"

namespace cxrsev {

enum class SaliencyMethod { none, grad_cam, attention_rollout, opacity };

// Holds decoded images. `masks` and `zone_embeddings` are empty unless the model reads them.
struct ModelInputs {
  std::vector<Pixels> images;
  std::vector<Pixels> masks;
  std::vector<float> zone_embeddings;  // (images, zone_count, zone_embedding_dim)
};

// Call predict_batch() any number of times, then read the accumulated results. An `image_index` indexes the images of
// all those calls, concatenated in call order.
class Predictor {
 public:
  // If `cache_directory` is not empty, the features of a frozen encoder are cached there.
  Predictor(const RunDirectory& run, const std::string& device, SaliencyMethod method = SaliencyMethod::none,
            const fs::path& cache_directory = {});
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  const ModelCard& model_card() const;
  // Returns the height and width of the images that predict_batch() expects.
  int resized_size() const;

  void predict_batch(const ModelInputs& inputs);

  // For a segmentation model, returns each pixel's lung probability scaled to [0, 255].
  Pixels get_lung_probability_map(size_t image_index) const;

  // `rows` has one manifest row for each image. Throws a Failure if an output is not finite.
  Table build_predictions_table(const Table& rows) const;

  // Returns (output_size, output_size) values in [0, 1], with 0 outside the center crop.
  std::vector<float> compute_saliency_map(size_t image_index, size_t class_index, int output_size) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cxrsev
