// Writes a pretrained model's logits and gradients in each CPU precision, for scripts/benchmarks/precision.py.
// Usage: write_gradients MODEL WEIGHTS_FILE DIRECTORY
// Reads DIRECTORY/inputs.safetensors, and writes model.safetensors and PRECISION.safetensors there.
#include <ATen/ATen.h>
#include <fmt/format.h>

#include "cxrsev/core/error.hpp"
#include "cxrsev/models/weights/pretrained.hpp"
#include "cxrsev/ops/cpu_precision.hpp"

namespace cxrsev {
namespace {

void write_gradients(const std::string& name, const fs::path& weights_file, const fs::path& directory) {
  const TensorMap inputs = read_safetensors(directory / "inputs.safetensors").tensors;
  const at::Tensor& images = inputs.at("images");
  for (const std::string precision : {"fp32", "bf16", "int16"}) {
    const auto model =
        load_pretrained_model({.name = name, .image_size = static_cast<int>(images.size(2))}, weights_file, 0).model;
    TensorMap weights = model->state_dict();
    weights["pixel_mean"] = at::tensor(at::ArrayRef<double>(model->spec().pixel_mean));
    weights["pixel_std"] = at::tensor(at::ArrayRef<double>(model->spec().pixel_std));
    write_safetensors(directory / "model.safetensors", weights);

    const ops::Int16GemmGuard int16_guard(precision == "int16");
    const ForwardContext context{.compute_dtype = precision == "bf16" ? at::kBFloat16 : at::kFloat};
    TensorMap results;
    model->eval();
    {
      const at::NoGradGuard no_grad;
      results["logits"] = model->forward(images, context);
    }
    model->train(inputs.at("is_training").item<int64_t>() != 0);
    at::cross_entropy_loss(model->forward(images, context), inputs.at("targets")).backward();
    for (const auto& parameter : model->named_parameters()) results[parameter.key()] = parameter.value().grad();
    write_safetensors(directory / (precision + ".safetensors"), results);
  }
}

}  // namespace
}  // namespace cxrsev

int main(int argc, char** argv) try {
  if (argc != 4) throw cxrsev::InputError("usage: write_gradients MODEL WEIGHTS_FILE DIRECTORY");
  cxrsev::write_gradients(argv[1], argv[2], argv[3]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
