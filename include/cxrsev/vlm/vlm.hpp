// Runs a vision-language model in this process with llama.cpp.
#pragma once

#include <memory>

#include "cxrsev/formats/artifacts/image_cache.hpp"

namespace cxrsev {

struct VlmFiles {
  fs::path model;             // the language model, as GGUF
  fs::path projector;         // its image encoder and projection, as GGUF
  std::string chat_template;  // a llama.cpp template name that overrides the model's template
};

class Vlm {
 public:
  // Loads the model on the CUDA device `gpu_index`, or on the CPU if it has no value.
  Vlm(const VlmFiles& files, std::optional<int> gpu_index);
  ~Vlm();

  int get_embedding_dim() const;

  // Runs the model on the grayscale image `pixels` followed by `prompt`, in its chat template. Returns the mean of the
  // final hidden state over the tokens after the image, each of which attends to all image tokens. The result has
  // get_embedding_dim() values.
  std::vector<float> compute_embedding(const Pixels& pixels, int width, const std::string& prompt);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cxrsev
