// Creates the initial model of a training run, with random or pretrained weights.
#pragma once

#include <cstdint>
#include <memory>

#include "cxrsev/models/model.hpp"

namespace cxrsev {

std::shared_ptr<Model> create_random_init_model(const ModelSpec& spec, uint64_t seed);

struct PretrainedModel {
  std::shared_ptr<Model> model;
  Digest weights_checksum;
};

// Loads the safetensors file `weights_file`. Keeps the checkpoint's head if its shapes match, and otherwise initializes
// a new head from `seed`. Throws InputError if any other tensor is missing. The input normalization comes from the
// file's metadata, else from config.json and preprocessor_config.json in the same directory, else from the defaults of
// the library whose key names the file uses.
PretrainedModel load_pretrained_model(ModelSpec spec, const fs::path& weights_file, uint64_t seed);

// Writes the weights with the normalization in their metadata, so that load_pretrained_model() needs no other file.
void save_model(const ModelSpec& spec, const TensorMap& weights, const fs::path& path);
inline void save_model(const Model& model, const fs::path& path) { save_model(model.spec(), model.state_dict(), path); }

}  // namespace cxrsev
