// Locates and checks the inputs that some models read besides the image: lung masks and zone embeddings.
#pragma once

#include "cxrsev/formats/artifacts/image_cache.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Both paths are optional.
struct AuxiliaryInputs {
  fs::path mask_directory;  // overrides the manifest's `mask` column
  fs::path embeddings_file;
};

// Fills the `mask` column from `inputs.mask_directory`, and registers the masks as inputs with the OutputGuard. Throws
// an InputError if a mask is the image itself or `inputs.embeddings_file` does not exist.
void attach_auxiliary_inputs(Table& rows, const AuxiliaryInputs& inputs);

// Returns the `mask` column, which may have blank cells. Throws an InputError if no row has a mask.
Strings require_mask_column(const Table& rows);

// Throws an InputError that names `image_file` if `mask_file` is blank.
void require_mask_file(const std::string& mask_file, const fs::path& image_file);

// Throws an InputError if `mask` is empty, because the lung-masked input would be all zeros.
void require_nonempty_lung_mask(const Pixels& mask, const std::string& mask_file);

// Returns the value of ZoneEmbeddings::ImageEntry::inputs_hash.
std::string format_embedding_inputs_hash(const Digest& image_hash, const Digest& mask_hash);

struct RowZoneEmbeddings {
  std::string source_hash;
  int embedding_dim = 0;
  std::vector<std::vector<float>> values_by_row;
  Strings errors;  // per row; set if its embeddings are missing, or were computed from another image or mask
};

// Throws an InputError if the path `embeddings_file` is empty, because a model that fuses embeddings cannot run without
// them.
RowZoneEmbeddings load_row_zone_embeddings(const Table& rows, const fs::path& embeddings_file);

}  // namespace cxrsev
