// Swin-T (Liu et al. 2021): attention within windows, which every second block shifts by half the window size.
#include "architecture.hpp"
#include "cxrsev/models/layers/convolution.hpp"

namespace cxrsev {
namespace {

constexpr int64_t swin_patch_size = 4;
constexpr int64_t swin_embed_dim = 96;
constexpr int64_t swin_head_dim = 32;
constexpr int64_t swin_max_window_size = 7;
constexpr int64_t swin_relative_offset_count = 2 * swin_max_window_size - 1;
constexpr double swin_norm_epsilon = 1e-5;
constexpr std::array swin_stage_depths{2, 2, 6, 2};
constexpr double swin_drop_path_rate_per_block = 0.1 / 11;  // rises from 0 to 0.1 over the 12 blocks

// The partition of a square feature map into windows. A feature map that fits in one window is not shifted.
struct SwinWindowLayout {
  int64_t feature_map_size, window_size, windows_per_axis, shift_size;

  SwinWindowLayout(int64_t input_size, bool is_shifted)
      : feature_map_size(input_size),
        window_size(std::min(feature_map_size, swin_max_window_size)),
        windows_per_axis((feature_map_size + window_size - 1) / window_size),
        shift_size(is_shifted && windows_per_axis > 1 ? window_size / 2 : 0) {}

  // Maps a padded (B, S, S, C) to (B * window_count, tokens_per_window, C).
  at::Tensor partition_windows(const at::Tensor& x) const {
    return x.reshape({-1, windows_per_axis, window_size, windows_per_axis, window_size, x.size(3)})
        .transpose(2, 3)
        .reshape({-1, window_size * window_size, x.size(3)});
  }

  at::Tensor shift_and_partition(const at::Tensor& x) const {
    const int64_t padding = windows_per_axis * window_size - feature_map_size;
    const at::Tensor shifted_input = shift_size > 0 ? x.roll({-shift_size, -shift_size}, {1, 2}) : x;
    return partition_windows(padding > 0 ? at::constant_pad_nd(shifted_input, {0, 0, 0, padding, 0, padding})
                                         : shifted_input);
  }

  at::Tensor merge_and_unshift(const at::Tensor& tokens) const {
    at::Tensor x = tokens.view({-1, windows_per_axis, windows_per_axis, window_size, window_size, tokens.size(2)})
                       .transpose(2, 3)
                       .reshape({-1, windows_per_axis * window_size, windows_per_axis * window_size, tokens.size(2)});
    if (windows_per_axis * window_size > feature_map_size)
      x = x.narrow(1, 0, feature_map_size).narrow(2, 0, feature_map_size);
    return shift_size > 0 ? x.roll({shift_size, shift_size}, {1, 2}) : x;
  }

  // Returns the additive mask (window_count, 1, T, T) that blocks attention between tokens that the cyclic shift moved
  // together from opposite edges.
  at::Tensor create_attention_mask(const at::TensorOptions& options) const {
    const at::Tensor is_wrapped =
        (at::arange(windows_per_axis * window_size, options) >= windows_per_axis * window_size - shift_size)
            .to(options.dtype());
    const at::Tensor region_ids =
        partition_windows(2 * is_wrapped.view({1, -1, 1, 1}) + is_wrapped.view({1, 1, -1, 1}));
    return (region_ids != region_ids.mT()).to(options.dtype()).unsqueeze(1) * -100;
  }

  // Returns (head_count, T, T) from `table`, which has one row for each 2D offset. The lookup uses one-hot matrix
  // products, whose gradient is deterministic on a GPU.
  at::Tensor compute_relative_position_bias(const at::Tensor& table) const {
    const at::Tensor coordinates = at::arange(window_size, table.options());
    const at::Tensor offsets = (coordinates.unsqueeze(1) - coordinates).view({-1, 1}) + (swin_max_window_size - 1);
    const at::Tensor one_hot_offsets =
        (offsets == at::arange(swin_relative_offset_count, table.options())).to(at::kFloat);
    const at::Tensor bias =
        one_hot_offsets.matmul(table.t().reshape({-1, swin_relative_offset_count, swin_relative_offset_count}))
            .matmul(one_hot_offsets.t());
    return bias.view({-1, window_size, window_size, window_size, window_size})
        .transpose(2, 3)
        .reshape({-1, window_size * window_size, window_size * window_size});
  }
};

class SwinBlock : public torch::nn::Module {
 public:
  SwinBlock(int64_t embed_dim, bool is_shifted, double drop_path_rate)
      : is_shifted_(is_shifted),
        drop_path_rate_(drop_path_rate),
        norm1_(add_layer<LayerNorm>(*this, "norm1", embed_dim, swin_norm_epsilon)),
        norm2_(add_layer<LayerNorm>(*this, "norm2", embed_dim, swin_norm_epsilon)),
        relative_position_bias_table_(
            get_or_add_submodule(*this, "attn")
                .register_parameter(
                    "relative_position_bias_table",
                    at::empty({swin_relative_offset_count * swin_relative_offset_count, embed_dim / swin_head_dim}))),
        qkv_(add_layer<Linear>(*this, "attn.qkv", embed_dim, 3 * embed_dim)),
        projection_(add_layer<Linear>(*this, "attn.proj", embed_dim, embed_dim)),
        mlp_(*this, embed_dim) {}

  // Maps fp32 (B, S, S, C) to the same shape and dtype.
  at::Tensor forward(const at::Tensor& input, const ForwardContext& context) const {
    const at::Tensor x = add_residual_with_drop_path(input, context, [&](const at::Tensor& branch_input) {
      return apply_window_attention(norm1_->forward(branch_input, context.compute_dtype));
    });
    return add_residual_with_drop_path(x, context, [&](const at::Tensor& branch_input) {
      return mlp_.forward(norm2_->forward(branch_input, context.compute_dtype));
    });
  }

 private:
  at::Tensor apply_window_attention(const at::Tensor& x) const {
    const SwinWindowLayout windows(x.size(1), is_shifted_);
    const at::Tensor qkv = qkv_->forward(windows.shift_and_partition(x));
    at::Tensor bias = windows.compute_relative_position_bias(relative_position_bias_table_).unsqueeze(0);
    if (windows.shift_size > 0) bias = bias + windows.create_attention_mask(bias.options());
    FlopCounter::add(&FlopCounts::attention_macs, 2 * qkv.numel() / 3 * qkv.size(1));
    return windows.merge_and_unshift(projection_->forward(ops::window_attention(qkv, bias)));
  }

  // Returns x + branch(x). In training, drops the branch for each image with probability `drop_path_rate_` (stochastic
  // depth).
  template <class Branch>
  at::Tensor add_residual_with_drop_path(const at::Tensor& x, const ForwardContext& context, Branch branch) const {
    if (!is_training() || drop_path_rate_ == 0) return x + branch(x);
    const at::Tensor keep_mask =
        at::empty({x.size(0), 1, 1, 1}, x.options()).bernoulli_(1 - drop_path_rate_, context.generator);
    return at::addcmul(x, branch(x), keep_mask / (1 - drop_path_rate_));
  }

  bool is_shifted_;
  double drop_path_rate_;
  std::shared_ptr<LayerNorm> norm1_, norm2_;
  at::Tensor relative_position_bias_table_;
  std::shared_ptr<Linear> qkv_, projection_;
  Mlp mlp_;
};

// Concatenates the channels of each 2 x 2 block of pixels, in column-major order.
at::Tensor merge_patches(const at::Tensor& x) {
  const int64_t output_size = (x.size(1) + 1) / 2;
  const at::Tensor padded_input = x.size(1) % 2 == 0 ? x : at::constant_pad_nd(x, {0, 0, 0, 1, 0, 1});
  return padded_input.reshape({-1, output_size, 2, output_size, 2, x.size(3)}).permute({0, 1, 3, 4, 2, 5}).flatten(3);
}

struct SwinStage {
  std::shared_ptr<LayerNorm> norm;
  std::shared_ptr<Linear> reduction;  // null in the first stage
  std::vector<std::shared_ptr<SwinBlock>> blocks;
};

class Swin : public Model {
 public:
  explicit Swin(const ModelSpec& spec)
      : Model(spec),
        patch_embed_(add_layer<GrayPatchEmbed>(*this, "patch_embed.proj", swin_patch_size, swin_embed_dim, spec)),
        norm_(add_layer<LayerNorm>(*this, "norm", 8 * swin_embed_dim, swin_norm_epsilon)),
        head_(*this, 8 * swin_embed_dim, spec, "head.fc") {
    int block_index = 0;
    for (const int depth : swin_stage_depths) {
      const std::string name = fmt::format("layers.{}", stages_.size());
      const int64_t embed_dim = swin_embed_dim << stages_.size();
      SwinStage& stage = stages_.emplace_back();
      if (embed_dim == swin_embed_dim) {
        stage.norm = add_layer<LayerNorm>(*this, "patch_embed.norm", embed_dim, swin_norm_epsilon);
      } else {
        stage.norm = add_layer<LayerNorm>(*this, name + ".downsample.norm", 2 * embed_dim, swin_norm_epsilon);
        stage.reduction =
            add_layer<Linear>(*this, name + ".downsample.reduction", 2 * embed_dim, embed_dim, /*has_bias=*/false);
      }
      for (int i = 0; i < depth; ++i, ++block_index) {
        stage.blocks.push_back(add_layer<SwinBlock>(*this, fmt::format("{}.blocks.{}", name, i), embed_dim, i % 2 == 1,
                                                    swin_drop_path_rate_per_block * block_index));
      }
    }
  }

  at::Tensor forward(const at::Tensor& images, const ForwardContext& context) override {
    at::Tensor x = patch_embed_->forward_unpadded(images, context.compute_dtype);
    for (const SwinStage& stage : stages_) {
      x = stage.reduction
              ? stage.reduction->forward(stage.norm->forward(merge_patches(x), context.compute_dtype)).to(at::kFloat)
              : stage.norm->forward(x, at::kFloat);
      for (const auto& block : stage.blocks) x = block->forward(x, context);
    }
    return head_.forward(prepare_head_input(context.capture_features(norm_->forward(x, at::kFloat)), spec()),
                         context.generator);
  }

  size_t get_cpu_micro_batch_size() const override { return estimate_cache_resident_batch_size(); }

 private:
  std::shared_ptr<GrayPatchEmbed> patch_embed_;
  std::vector<SwinStage> stages_;
  std::shared_ptr<LayerNorm> norm_;
  Head head_;
};

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_swin_t() {
  return {.name = "swin_t",
          .default_weights = "timm/swin_tiny_patch4_window7_224.ms_in1k",
          .create_model = [](const ModelSpec& spec) { return std::make_shared<Swin>(spec); },
          .import_weights = import_imagenet_weights,
          .traits = {.min_image_size = min_convnet_image_size},
          .head_name = "head.fc"};
}

}  // namespace cxrsev
