// Declares the embed command, which computes a vision-language model's embedding of three lung zones of each image.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

struct EmbedOptions {
  Paths image_paths;        // image files, image directories, or one manifest
  fs::path mask_directory;  // optional
  fs::path model_file;
  fs::path projector_file;
  std::string chat_template;  // optional
  fs::path prompts_file;      // optional
  bool skip_unreadable = false;
  fs::path output_file;
};

struct EmbedResult {
  size_t image_count = 0;
  size_t skipped_count = 0;
  size_t cached_zone_count = 0;
  int embedding_dim = 0;
  Strings prompts;
};

std::vector<OutputSpec> list_embed_outputs(const EmbedOptions& options);
// Reuses the cached embedding of any zone with the same model, prompt and pixels.
EmbedResult run_embed(const EmbedOptions& options, const Runtime& runtime);

}  // namespace cxrsev
