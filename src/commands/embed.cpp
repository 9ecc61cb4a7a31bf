#include "cxrsev/commands/embed.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/engine/data/embeddings_file.hpp"
#include "cxrsev/engine/device/hardware.hpp"
#include "cxrsev/engine/training/training.hpp"
#include "cxrsev/formats/artifacts/vector_cache.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/inputs/auxiliary_inputs.hpp"
#include "cxrsev/pipeline/outputs.hpp"
#include "cxrsev/vlm/vlm.hpp"

namespace cxrsev {
namespace {

// Increment this whenever the zone crops or their embeddings change. It invalidates the cache.
constexpr int embedding_version = 1;

Strings read_zone_prompts(const fs::path& file) {
  Strings prompts{"This is the upper zone of the lungs. Describe any opacities in it, and how far they extend.",
                  "This is the middle zone of the lungs. Describe any ground-glass or interstitial patterns in it.",
                  "This is the lower zone of the lungs. Describe any consolidation or atelectasis at the bases."};
  if (file.empty()) return prompts;
  const Json document = read_json(file);
  check_json_keys(document, zone_names, file.string());
  for (int zone = 0; zone < zone_count; ++zone) {
    const Json prompt = document.value(zone_names[zone], Json(prompts[zone]));
    if (!prompt.is_string() || trim(format_json_unquoted(prompt)).empty())
      throw InputError("{}: the {} zone's prompt must be a non-empty string", file.string(), zone_names[zone]);
    prompts[zone] = prompt;
  }
  return prompts;
}

Digest hash_vlm_files(const VlmFiles& files) {
  Digest hash = hash_bytes(std::to_string(embedding_version) + files.chat_template);
  for (const fs::path& path : {files.model, files.projector}) {
    const InputFile file(path);
    for (uint64_t offset = 0; offset < file.size(); offset += megabyte)
      hash = extend_hash(hash, file.read(offset, std::min(megabyte, file.size() - offset)));
  }
  return hash;
}

// Requires --force to replace embeddings with a different `source_hash`, since runs that were trained on them need them
// for inference.
void check_same_embeddings_source(const fs::path& output_file, const std::string& source_hash) {
  try {
    if (!fs::exists(output_file) || read_embeddings_source(output_file) == source_hash) return;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): an unreadable file is rejected below
  }
  OutputGuard::require_force(output_file, "embed did not write it with this model and these prompts");
}

struct ZoneInputs {
  std::vector<ZoneCrop> zone_images;
  std::string inputs_hash;
  std::string mask_defect;
};

ZoneInputs read_zone_inputs(const fs::path& file, const std::string& mask_file) {
  constexpr double max_image_size = 1024;  // exceeds the input size of vision-language models
  require_mask_file(mask_file, file);
  const std::string bytes = read_image_bytes(file);
  const std::string mask_bytes = read_image_bytes(mask_file);
  const Image image = decode_image(bytes, file);
  const double scale = std::min(1.0, max_image_size / std::max(image.metadata.rows, image.metadata.columns));
  const int height = static_cast<int>(std::ceil(scale * image.metadata.rows));
  const int width = static_cast<int>(std::ceil(scale * image.metadata.columns));
  const Pixels mask = render_mask(decode_mask(mask_bytes, mask_file), mask_file, image.metadata, height, width);
  return {crop_lung_zones(render_image(image, height, width), mask, width),
          format_embedding_inputs_hash(hash_bytes(bytes), hash_bytes(mask_bytes)), find_mask_defect(mask, width)};
}

// Reads every image and mask first, because computing the embeddings may take hours.
Table select_embeddable_rows(const Table& rows, bool skip_unreadable) {
  const Paths files = get_image_paths(rows);
  const Strings masks = require_mask_column(rows);
  Strings mask_defects(rows.size());
  const Strings errors = for_each_image(
      rows.size(), [&](size_t i) { mask_defects[i] = read_zone_inputs(files[i], masks[i]).mask_defect; });
  report_mask_defects(rows.get_column(columns::id), mask_defects);
  return select_readable_rows(rows, errors, skip_unreadable);
}

// conda-forge's llama.cpp has no kernels below compute capability 8.0, and aborts the process if it launches one.
std::optional<int> select_vlm_gpu(const std::string& device) {
  const std::optional<int> gpu_index = check_device(device);
  if (!gpu_index || is_ampere_or_later(*gpu_index)) return gpu_index;
  if (device != "auto")
    throw InputError("--device {}: embed needs compute capability 8.0 or later; use --device cpu", device);
  log_warning("embed runs on the CPU, since it needs a GPU of compute capability 8.0 or later");
  return std::nullopt;
}

}  // namespace

std::vector<OutputSpec> list_embed_outputs(const EmbedOptions& options) {
  return {describe_embeddings_output(options.output_file)};
}

EmbedResult run_embed(const EmbedOptions& options, const Runtime& runtime) {
  const Strings prompts = read_zone_prompts(options.prompts_file);
  Table input_rows = create_manifest_from_paths(options.image_paths);
  attach_auxiliary_inputs(input_rows, {.mask_directory = options.mask_directory});

  require_mask_column(input_rows);  // fail before the slow loading of the model
  const VlmFiles files{options.model_file, options.projector_file, options.chat_template};
  const Digest model_hash = hash_vlm_files(files);
  const std::string source_hash = extend_hash(model_hash, format_json(prompts)).to_hex();
  check_same_embeddings_source(options.output_file, source_hash);
  Vlm vlm(files, select_vlm_gpu(runtime.device));
  const Table rows = select_embeddable_rows(input_rows, options.skip_unreadable);

  EmbedResult result{.image_count = rows.size(),
                     .skipped_count = input_rows.size() - rows.size(),
                     .embedding_dim = vlm.get_embedding_dim(),
                     .prompts = prompts};
  ZoneEmbeddings embeddings{.source = source_hash, .embedding_dim = vlm.get_embedding_dim()};
  VectorCache cache(runtime.get_cache_directory() / ("embeddings-" + model_hash.to_hex()), vlm.get_embedding_dim());
  ProgressBar progress("embedding", rows.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    const ZoneInputs zones = read_zone_inputs(rows.get_column(columns::path)[row], rows.get_column(columns::mask)[row]);
    auto& [values, inputs_hash] = embeddings.entries_by_id[rows.get_column(columns::id)[row]];
    inputs_hash = zones.inputs_hash;
    for (int zone = 0; zone < zone_count; ++zone) {
      throw_if_stop_requested();
      const auto& [pixels, width] = zones.zone_images[zone];
      const Digest key =
          extend_hash(hash_bytes(fmt::format("{} {}", width, prompts[zone])), as_byte_view(std::span(pixels)));
      std::vector<float> embedding(vlm.get_embedding_dim());
      if (cache.find(key, embedding)) {
        ++result.cached_zone_count;
      } else {
        embedding = vlm.compute_embedding(pixels, width, prompts[zone]);
        cache.add(key, embedding);
      }
      std::ranges::copy(embedding, std::back_inserter(values));
    }
    progress.advance();
  }
  write_embeddings(options.output_file, embeddings);
  return result;
}

}  // namespace cxrsev
