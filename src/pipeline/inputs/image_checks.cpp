#include "image_checks.hpp"

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

const std::string lateral_prefix = "lateral ";
const ImageDomain default_image_domain{.modality = "radiograph", .body_region = "chest"};

// Adds `lateral_prefix` to the body region if `view` is lateral, and removes it otherwise. A blank `view` has no
// effect.
ImageDomain apply_view_to_domain(ImageDomain domain, const std::string& view) {
  if (view.empty()) return domain;
  std::string& region = domain.body_region;
  if (region.starts_with(lateral_prefix)) region.erase(0, lateral_prefix.size());
  if (is_lateral(view)) region = lateral_prefix + (region.empty() ? default_image_domain.body_region : region);
  return domain;
}

}  // namespace

void require_plausible_image(const Image& image, const fs::path& file) {
  if (const std::string reason = find_implausibility(image); !reason.empty())
    throw InputError("{} is implausible: {}", file.string(), reason);
}

ImageDomain get_domain_with_view(const ImageMetadata& metadata) {
  return apply_view_to_domain(get_image_domain(metadata), metadata.view);
}

TrainingImageDomain describe_training_images(const Table& rows, const std::vector<ImageDomain>& domains,
                                             int rendering_version) {
  const Strings views = rows.get_column_or_blank(columns::view);
  const Strings modality_cells = rows.get_column_or_blank("modality");
  Strings modalities;
  Strings body_regions;
  for (size_t row = 0; row < domains.size(); ++row) {
    auto [modality, body_region] = apply_view_to_domain(domains[row], views[row]);
    if (modality.empty()) modality = to_lower(modality_cells[row]) == "ct" ? "CT" : default_image_domain.modality;
    modalities.push_back(modality);
    body_regions.push_back(body_region.empty() ? default_image_domain.body_region : body_region);
  }
  return {.rendering_version = rendering_version,
          .modalities = list_distinct_labels(modalities),
          .body_regions = list_distinct_labels(body_regions)};
}

void require_training_domain(const TrainingImageDomain& training_domain, const ImageMetadata& metadata,
                             const std::string& view, const fs::path& file) {
  const auto require_training_value = [&](const char* attribute, const std::string& value,
                                          const Strings& training_values) {
    if (value.empty() || contains(training_values, value)) return;
    throw InputError("{} has the {} '{}', but the model was trained only on: {}", file.string(), attribute, value,
                     join_truncated(training_values));
  };
  const ImageDomain domain = apply_view_to_domain(get_domain_with_view(metadata), view);
  require_training_value("modality", domain.modality, training_domain.modalities);
  require_training_value("body region", domain.body_region, training_domain.body_regions);
}

}  // namespace cxrsev
