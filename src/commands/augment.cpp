#include "cxrsev/commands/augment.hpp"

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/writers.hpp"
#include "cxrsev/pipeline/image_outputs.hpp"
#include "cxrsev/pipeline/inputs/auxiliary_inputs.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {
namespace {

// The files of each manifest row. An augmented image has a mask only if all of its sources have one.
struct ImageAndMaskFiles {
  Strings image_files;
  Strings mask_files;
};

ImageAndMaskFiles assign_augmented_files(const AugmentedDataset& dataset, const fs::path& directory) {
  ImageAndMaskFiles files{dataset.manifest.get_column(columns::path),
                          dataset.manifest.get_column_or_blank(columns::mask)};
  size_t row = files.image_files.size() - dataset.images.size();
  for (const auto& [first_row, second_row] : dataset.images) {
    const std::string name = dataset.manifest.get_column(columns::id)[row] + ".png";
    files.image_files[row] = directory / "images" / name;
    if (!files.mask_files[first_row].empty() && !files.mask_files[second_row.value_or(first_row)].empty())
      files.mask_files[row] = directory / "masks" / name;
    ++row;
  }
  return files;
}

std::string encode_augmented_png(const AugmentedImage& image, const ImageAndMaskFiles& files, bool is_mask,
                                 std::optional<int> image_size) {
  const Image first_source = read_image(files.image_files[image.first_row]);
  const int height = image_size.value_or(first_source.metadata.rows);
  const int width = image_size.value_or(first_source.metadata.columns);
  const auto read_pixels = [&](size_t row) {
    if (is_mask) return read_mask(files.mask_files[row], read_image_metadata(files.image_files[row]), height, width);
    return render_image(row == image.first_row ? first_source : read_image(files.image_files[row]), height, width);
  };
  return encode_png(image.compose_pixels(read_pixels(image.first_row),
                                         image.second_row ? read_pixels(*image.second_row) : Pixels(), width),
                    height);
}

// Reads every source first, so that an unreadable file does not leave partial output.
void require_readable_source_images(const Table& rows) {
  const Paths image_files = get_image_paths(rows);
  const Strings masks = rows.get_column_or_blank(columns::mask);
  const auto read_row = [&](size_t row) {
    read_image(image_files[row]);
    if (!masks[row].empty()) read_mask(masks[row], {}, 1, 1);
  };
  report_unreadable_images(rows, for_each_image(rows.size(), read_row), false, "");
}

}  // namespace

std::vector<OutputSpec> list_augment_outputs(const AugmentOptions& options) {
  return {describe_training_images_output(options.output_directory)};
}

AugmentedDataset run_augment(const AugmentOptions& options) {
  Table manifest = read_manifest(options.manifest_file);
  attach_auxiliary_inputs(manifest, {.mask_directory = options.mask_directory});

  AugmentedDataset dataset = plan_augmented_images(manifest, options.augmentation);
  require_readable_source_images(select_split(manifest, "train").table);

  const fs::path directory = resolve_path(options.output_directory);
  const ImageAndMaskFiles files = assign_augmented_files(dataset, directory);
  dataset.manifest.set_column(columns::path, files.image_files);
  if (manifest.has_column(columns::mask)) dataset.manifest.set_column(columns::mask, files.mask_files);

  Paths output_files;
  struct PngSpec {
    const AugmentedImage* image;
    bool is_mask;
  };
  std::vector<PngSpec> png_specs;
  for (size_t i = 0; i < dataset.images.size(); ++i) {
    for (const bool is_mask : {false, true}) {
      const std::string& file = (is_mask ? files.mask_files : files.image_files)[manifest.size() + i];
      if (file.empty()) continue;
      output_files.emplace_back(file);
      png_specs.push_back({&dataset.images[i], is_mask});
    }
  }
  output_files.push_back(directory / "manifest.csv");
  write_images(output_files, [&](size_t i) {
    return i < png_specs.size()
               ? encode_augmented_png(*png_specs[i].image, files, png_specs[i].is_mask, options.image_size)
               : format_manifest(output_files[i], dataset.manifest);
  });
  return dataset;
}

}  // namespace cxrsev
