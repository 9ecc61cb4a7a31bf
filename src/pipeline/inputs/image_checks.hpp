// Rejects implausible and out-of-domain images, for which a model's prediction is meaningless.
#pragma once

#include "cxrsev/formats/artifacts/model_card.hpp"
#include "cxrsev/imaging/plausibility.hpp"

namespace cxrsev {

// Throws an InputError that names `file` if the image is constant, tiny or otherwise implausible.
void require_plausible_image(const Image& image, const fs::path& file);

// Like get_image_domain(), but the body region of a lateral view starts with "lateral ".
ImageDomain get_domain_with_view(const ImageMetadata& metadata);

// Returns the modalities and body regions of `rows`. `domains` comes from the image headers, and the optional columns
// `view` and `modality` supplement it. Unknown values default to a chest radiograph.
TrainingImageDomain describe_training_images(const Table& rows, const std::vector<ImageDomain>& domains,
                                             int rendering_version);

// Throws an InputError that names `file` if its modality or body region is known, and is not in `training_domain`.
// `view` is the manifest's cell, and may be blank.
void require_training_domain(const TrainingImageDomain& training_domain, const ImageMetadata& metadata,
                             const std::string& view, const fs::path& file);

}  // namespace cxrsev
