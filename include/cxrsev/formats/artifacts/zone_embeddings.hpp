// Holds a vision-language model's embeddings of the three horizontal lung zones.
#pragma once

#include <map>
#include <vector>

#include "cxrsev/core/text.hpp"

namespace cxrsev {

constexpr int zone_count = 3;
inline const Strings zone_names{"upper", "middle", "lower"};

struct ZoneEmbeddings {
  struct ImageEntry {
    std::vector<float> values;  // [zone_count, embedding_dim]
    std::string inputs_hash;    // of the image and mask files; empty for external embeddings
  };

  std::string source;  // identifies the model and the prompts; empty for external embeddings
  int embedding_dim = 0;
  std::map<std::string, ImageEntry> entries_by_id;
};

}  // namespace cxrsev
