#include "cxrsev/models/layers/convolution.hpp"

#include "cxrsev/models/flop_counter.hpp"

namespace cxrsev {

Conv2d::Conv2d(const ConvOptions& options) : options_(options) {
  const int64_t channels_per_group = options.depthwise ? 1 : options.in_channels;
  const bool is_channels_last = channels_per_group > 1 && options.kernel_size[0] * options.kernel_size[1] > 1;
  weight = register_parameter(
      "weight",
      at::empty({options.out_channels, channels_per_group, options.kernel_size[0], options.kernel_size[1]}, at::kFloat,
                is_channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous));
  if (options.has_bias) bias = register_parameter("bias", at::empty({options.out_channels}));
}

at::Tensor Conv2d::forward(const at::Tensor& x, std::optional<Activation> activation) const {
  at::Tensor y = ops::conv2d(x, weight, bias, options_.stride, options_.padding, activation, packed_weight_cache_);
  count_flops(y);
  return y;
}

at::Tensor Conv2d::forward_with_batch_norm(const at::Tensor& x, const ops::BatchNormState& state,
                                           std::optional<Activation> activation,
                                           const std::optional<at::Tensor>& residual) const {
  at::Tensor y = ops::conv2d_batch_norm(x, weight, options_.stride, options_.padding, state, activation, residual,
                                        packed_weight_cache_);
  count_flops(y);
  return y;
}

void Conv2d::count_flops(const at::Tensor& output) const {
  FlopCounter::add(&FlopCounts::conv_linear_macs, output.size(1) * output.size(2) * weight.numel());
}

BatchNorm::BatchNorm(int64_t channel_count, double epsilon)
    : state_{.weight = register_parameter("weight", at::empty({channel_count})),
             .bias = register_parameter("bias", at::empty({channel_count})),
             .running_mean = register_buffer("running_mean", at::empty({channel_count})),
             .running_var = register_buffer("running_var", at::empty({channel_count})),
             .epsilon = epsilon},
      num_batches_tracked_(register_buffer("num_batches_tracked", at::empty({}, at::kLong))) {}

void BatchNorm::enable_sync_batch_norm(ops::AllReduceFunction all_reduce, at::Tensor rank_weight) {
  all_reduce_ = std::move(all_reduce);
  rank_weight_ = std::move(rank_weight);
}

at::Tensor BatchNorm::forward(const at::Tensor& x, std::optional<Activation> activation,
                              const std::optional<at::Tensor>& residual) const {
  FlopCounter::add(&FlopCounts::norm_flops, FlopCounts::batch_norm_flops_per_element * x.numel());
  if (is_training()) num_batches_tracked_.add_(1);
  if (is_training() && all_reduce_)
    return ops::sync_batch_norm(x, state_, all_reduce_, rank_weight_, activation, residual);
  return ops::batch_norm(x, state_, is_training(), activation, residual);
}

at::Tensor BatchNorm::forward_after(const Conv2d& conv, const at::Tensor& x, std::optional<Activation> activation,
                                    const std::optional<at::Tensor>& residual) const {
  if (is_training() || conv.bias.defined()) return forward(conv.forward(x), activation, residual);
  at::Tensor y = conv.forward_with_batch_norm(x, state_, activation, residual);
  FlopCounter::add(&FlopCounts::norm_flops, FlopCounts::batch_norm_flops_per_element * y.numel());
  return y;
}

at::Tensor gray_to_normalized_rgb(const at::Tensor& images, const ModelSpec& spec, at::ScalarType compute_dtype) {
  std::vector<at::Tensor> rgb_channels;
  for (const int c : {0, 1, 2}) rgb_channels.push_back((images.squeeze(1) - spec.pixel_mean[c]) / spec.pixel_std[c]);
  return at::stack(rgb_channels, 3).to(compute_dtype);
}

at::Tensor prepare_head_input(const at::Tensor& x, const ModelSpec& spec) {
  return spec.dense ? x.to(at::kFloat) : ops::global_avg_pool2d(x);
}

}  // namespace cxrsev
