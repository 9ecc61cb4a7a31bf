// Declares the interface through which the engine runs a model of any architecture.
#pragma once

#include <torch/nn/module.h>

#include <memory>

#include "cxrsev/models/flop_counter.hpp"
#include "cxrsev/models/registry.hpp"
#include "cxrsev/models/weights/safetensors.hpp"

namespace cxrsev {

namespace ops {
class HalfWeightCache;
}

// The activations that a forward pass saves for a saliency map.
struct ActivationCapture {
  bool capture_attention = false;
  int64_t padded_image_size = 0;              // set by a model that pads its input
  at::Tensor features;                        // the Grad-CAM layer's output: (B, H, W, C) or tokens (B, T, C)
  std::vector<at::Tensor> attention_weights;  // one (B, T, T) for each ViT block, averaged over the heads
};

// The options and auxiliary inputs of one forward pass.
struct ForwardContext {
  at::ScalarType compute_dtype = at::kFloat;          // the dtype of matrix products; parameters stay fp32
  std::optional<at::Generator> generator;             // on the model's device; each concurrent trial needs its own
  double token_drop = 0;                              // the fraction of patch tokens that a ViT drops
  bool is_deterministic = true;                       // false allows attention whose gradient is not repeatable
  ops::HalfWeightCache* half_weight_cache = nullptr;  // the optimizer's; if null, a ViT casts its weights in each pass
  ActivationCapture* capture = nullptr;
  // Only a multimodal model reads these two inputs.
  at::Tensor masks;            // (B, 1, S, S), in [0, 1]
  at::Tensor zone_embeddings;  // (B, zone_count, zone_embedding_dim)

  // A model calls this on the output of its Grad-CAM layer. If `capture` is set, saves and returns a detached copy that
  // requires a gradient, so backpropagation stops there. Otherwise returns `features`.
  at::Tensor capture_features(const at::Tensor& features) const {
    return capture == nullptr ? features : capture->features = features.detach().requires_grad_();
  }
};

class Model : public torch::nn::Module {
 public:
  explicit Model(ModelSpec spec) : spec_(std::move(spec)) {}
  const ModelSpec& spec() const { return spec_; }

  // Maps grayscale `images` (B, 1, S, S) in [0, 1] to fp32 (B, output_count), or to (B, H, W, output_count) if the
  // model is dense. S may be less than spec().image_size.
  virtual at::Tensor forward(const at::Tensor& images, const ForwardContext& context) = 0;
  // Returns the operation counts of the published architecture for one image. The default implementation runs a forward
  // pass, for which the model must be on the CPU.
  virtual FlopCounts count_flops();

  // Returns the size of the micro-batches into which a batch is split on the CPU, so that their activations stay in the
  // cache. Splitting affects only rounding, unless the model combines the images of a batch, as batch norm does in
  // training.
  virtual size_t get_cpu_micro_batch_size() const {
    return is_training() ? SIZE_MAX : estimate_cache_resident_batch_size();
  }

  // Returns the parameters and buffers under timm's names. The tensors alias the model's storage.
  TensorMap state_dict() const;
  int64_t count_parameters() const;

 protected:
  // Returns the batch size whose activations fit in the cache, for a network that halves the resolution at each stage.
  size_t estimate_cache_resident_batch_size() const {
    return std::max(1, 8 * 224 * 224 / (spec_.image_size * spec_.image_size));
  }

 private:
  ModelSpec spec_;
};

// A model whose encoder and head can run separately, so that the features of a frozen encoder can be cached.
class EncoderHeadModel : public Model {
 public:
  using Model::Model;

  at::Tensor forward(const at::Tensor& images, const ForwardContext& context) final {
    return forward_head(forward_features(images, context), context);
  }

  // Returns fp32 (B, token_count, embed_dim); get_feature_shape() returns the last two sizes.
  virtual at::Tensor forward_features(const at::Tensor& images, const ForwardContext& context) = 0;
  virtual at::Tensor forward_head(const at::Tensor& features, const ForwardContext& context) = 0;
  virtual std::array<int64_t, 2> get_feature_shape() const = 0;
};

// Returns true if the tensor `name` belongs to the head. A pretrained checkpoint may lack the head, and a frozen model
// trains only the head.
bool is_head_tensor(const ModelSpec& spec, const std::string& name);

// Returns a model whose parameters are allocated but uninitialized.
std::shared_ptr<Model> build_model(const ModelSpec& spec);

// Sets each tensor of `target` to the tensor of `source` with the same name; the two may then share storage. Throws an
// InputError that names `source_name` and every tensor that is missing, unexpected or of the wrong shape.
void load_state_dict(const TensorMap& source, const TensorMap& target, const std::string& source_name);

}  // namespace cxrsev
