#include "cxrsev/pipeline/inputs/auxiliary_inputs.hpp"

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/image_ids.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/engine/data/embeddings_file.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

void attach_auxiliary_inputs(Table& rows, const AuxiliaryInputs& inputs) {
  if (!inputs.mask_directory.empty()) rows.set_column(columns::mask, find_row_masks(inputs.mask_directory, rows));
  const Strings image_files = rows.get_column_or_blank(columns::path);
  const Strings mask_files = rows.get_column_or_blank(columns::mask);
  OutputGuard::add_inputs(mask_files);
  for (size_t row = 0; row < mask_files.size(); ++row) {
    std::error_code ignored_error;
    if (fs::equivalent(mask_files[row], image_files[row], ignored_error))
      throw InputError("{} is the image itself, and cannot be its mask", mask_files[row]);
  }
  if (!inputs.embeddings_file.empty() && !file_exists(inputs.embeddings_file))
    throw InputError("the embeddings file {} does not exist; create it with cxrsev embed",
                     inputs.embeddings_file.string());
}

Strings require_mask_column(const Table& rows) {
  if (count_values(rows.get_column_or_blank(columns::mask)).empty()) {
    throw InputError(
        "lung masks are required: add a mask column to the manifest, or pass a directory as --masks (config key "
        "data.masks). To create the masks and such a manifest, run cxrsev predict with a unet run");
  }
  return rows.get_column(columns::mask);
}

void require_mask_file(const std::string& mask_file, const fs::path& image_file) {
  if (mask_file.empty()) throw InputError("{} has no lung mask", image_file.string());
}

void require_nonempty_lung_mask(const Pixels& mask, const std::string& mask_file) {
  if (is_empty_mask(mask)) throw InputError("the mask {} is empty, so lung-masked input would be all black", mask_file);
}

std::string format_embedding_inputs_hash(const Digest& image_hash, const Digest& mask_hash) {
  return image_hash.to_hex() + mask_hash.to_hex();
}

RowZoneEmbeddings load_row_zone_embeddings(const Table& rows, const fs::path& embeddings_file) {
  if (embeddings_file.empty()) {
    throw InputError(
        "this model fuses a vision-language model's zone embeddings, and cannot run without them. Compute them with "
        "cxrsev embed, and pass the file as --embeddings (config key data.embeddings). To train a model without "
        "embeddings, set model.modalities=image+mask");
  }
  const std::string file = embeddings_file.string();
  const ZoneEmbeddings embeddings = read_embeddings(file);
  const Strings& ids = rows.get_column(columns::id);
  const Strings keys =
      resolve_lookup_keys(rows, [&](const std::string& key) { return embeddings.entries_by_id.contains(key); });
  const Paths image_files = get_image_paths(rows);
  const Strings mask_files = rows.get_column_or_blank(columns::mask);

  RowZoneEmbeddings row_embeddings{embeddings.source, embeddings.embedding_dim,
                                   std::vector<std::vector<float>>(rows.size())};
  row_embeddings.errors = for_each_image(rows.size(), [&](size_t row) {
    const auto entry = embeddings.entries_by_id.find(keys[row]);
    if (entry == embeddings.entries_by_id.end())
      throw InputError("{} has no embeddings of '{}'; compute them with cxrsev embed", file, ids[row]);
    if (const std::string& recorded_hash = entry->second.inputs_hash; !recorded_hash.empty()) {
      const Digest image_hash = hash_bytes(read_image_bytes(image_files[row]));
      const bool inputs_match = mask_files[row].empty()
                                    ? recorded_hash.starts_with(image_hash.to_hex())
                                    : recorded_hash == format_embedding_inputs_hash(
                                                           image_hash, hash_bytes(read_image_bytes(mask_files[row])));
      if (!inputs_match)
        throw InputError("{}: the embeddings of '{}' were computed from another image or mask; run cxrsev embed again",
                         file, ids[row]);
    }
    row_embeddings.values_by_row[row] = entry->second.values;
  });
  return row_embeddings;
}

}  // namespace cxrsev
