// Defines ModelSpec, the architecture and input settings that model.json stores.
#pragma once

#include <array>
#include <string>

#include "cxrsev/formats/config/config.hpp"

namespace cxrsev {

// Holds everything that is needed to build a model, except its weights.
struct ModelSpec {
  std::string name;
  int image_size = 224;
  int output_count = 2;
  HeadConfig head = {};
  // The next three fields come from the pretrained checkpoint.
  std::array<double, 3> pixel_mean{0.5, 0.5, 0.5};
  std::array<double, 3> pixel_std{0.5, 0.5, 0.5};
  double norm_epsilon = 1e-6;

  bool frozen = false;  // if true, only the head is trained
  bool lung_masked = false;
  bool dense = false;  // if true, the head predicts at each cell of the last feature map
  // The next three fields apply to a multimodal model.
  std::string encoder;
  bool fuses_mask = false;
  int zone_embedding_dim = 0;  // the dimension of a zone embedding, or 0 if the model uses none

  static constexpr int dense_output_count = 4;             // the outputs per cell that the extent objective expects
  static constexpr int default_zone_embedding_dim = 4096;  // the hidden size of LLaVA-Med

  bool requires_masks() const { return lung_masked || fuses_mask; }
};

}  // namespace cxrsev
