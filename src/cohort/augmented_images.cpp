#include "cxrsev/cohort/augmented_images.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

struct PerLungTarget {
  std::string name;
  OptionalNumbers right;
  OptionalNumbers left;
};

// Returns the per-lung scores of each regression target T that has the columns T_right and T_left.
std::vector<PerLungTarget> collect_per_lung_targets(const Table& manifest) {
  std::vector<PerLungTarget> targets;
  for (const std::string& column : manifest.column_names()) {
    const std::string key = normalize_column_name(column);
    const std::string name = key.substr(0, key.rfind("right"));
    if (key.ends_with("right") && !name.empty() && manifest.has_column(name + "_left"))
      targets.push_back(
          {name, manifest.parse_numeric_column(name + "_right"), manifest.parse_numeric_column(name + "_left")});
  }
  return targets;
}

// Appends swapped images to `images` in `options.swap_count` rounds. Each round uses each half of each image in `rows`
// once, and skips pairs that an earlier round produced.
void add_swapped_images(RowIndices rows, const std::vector<PerLungTarget>& targets,
                        const OfflineAugmentationOptions& options, std::vector<AugmentedImage>& images) {
  const size_t excluded_count = std::erase_if(rows, [&](size_t row) {
    return std::ranges::any_of(targets,
                               [&](const PerLungTarget& target) { return !target.right[row] || !target.left[row]; });
  });
  if (targets.empty() || rows.size() < 2)
    throw InputError(
        "--swaps requires at least 2 training images with each lung's score, in columns TARGET_right and TARGET_left");
  if (excluded_count > 0) log_info("{} training images lack a lung's score, and are not swapped", excluded_count);
  std::set<std::pair<size_t, size_t>> pairs;
  for (int round = 0; round < options.swap_count; ++round) {
    Random(derive_seed(options.seed, "swaps", round)).shuffle(rows);
    for (size_t i = 0; i < rows.size(); ++i) {
      const size_t next_row = rows[(i + 1) % rows.size()];
      if (pairs.emplace(rows[i], next_row).second) images.push_back({rows[i], next_row});
    }
  }
}

// Returns the manifest cells of `image`, by normalized column name. A swapped image mixes two sources, so it inherits
// only `patient` and `modality`. Boxes are dropped, since flipping them requires the image width.
std::map<std::string, std::string> build_augmented_cells(const AugmentedImage& image, const Table& manifest,
                                                         const std::vector<PerLungTarget>& targets) {
  const Strings& ids = manifest.get_column(columns::id);
  std::map<std::string, std::string> cells;
  const auto set_cell = [&](const std::string& name, const std::string& cell) {
    cells[normalize_column_name(name)] = cell;
  };
  for (const std::string& name : manifest.column_names()) {
    if (name == columns::patient || name == "modality" ||
        (!image.second_row && !contains({columns::path, columns::mask, columns::boxes}, name)))
      set_cell(name, manifest.get_column(name)[image.first_row]);
  }
  for (const auto& [target, right, left] : targets) {
    const double right_score = (image.second_row ? right : left)[image.first_row].value_or(NAN);
    const double left_score = (image.second_row ? left[*image.second_row] : right[image.first_row]).value_or(NAN);
    set_cell(target + "_right", format_number(right_score));
    set_cell(target + "_left", format_number(left_score));
    if (image.second_row) set_cell(target, format_number(right_score + left_score));
  }
  set_cell(columns::split, to_string(Split::train));
  set_cell(columns::made_from, ids[image.first_row]);
  const std::string second_id = image.second_row ? ids[*image.second_row] : "";
  set_cell(columns::made_with, second_id);
  // The id is a hash of the source ids, so data cached under an id never refers to a different image.
  set_cell(columns::id, fmt::format("{}-{:016x}", image.second_row ? "swap" : "flip",
                                    extend_hash(hash_bytes(ids[image.first_row]), second_id).low));
  return cells;
}

}  // namespace

Pixels AugmentedImage::compose_pixels(Pixels first_pixels, const Pixels& second_pixels, int width) const {
  for (size_t start = 0; start < first_pixels.size(); start += width) {
    const auto row = std::span(first_pixels).subspan(start, width);
    if (second_row) {
      std::copy_n(&second_pixels[start + width / 2], width - width / 2, &row[width / 2]);
    } else {
      std::ranges::reverse(row);
    }
  }
  return first_pixels;
}

AugmentedDataset plan_augmented_images(const Table& manifest, const OfflineAugmentationOptions& options) {
  if (manifest.has_column(columns::made_from))
    throw InputError("{} is already augmented; use its source manifest", manifest.file());
  const std::vector<Split> splits = read_splits(manifest);
  RowIndices training_rows;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (splits[row] == Split::train) training_rows.push_back(row);
  }
  if (training_rows.empty())
    throw InputError("{} has no train split; split it first, so that only training images are augmented",
                     manifest.file());
  std::ranges::sort(training_rows, {},
                    [&](size_t row) -> const std::string& { return manifest.get_column(columns::id)[row]; });

  AugmentedDataset dataset{.manifest = manifest};
  const std::vector<PerLungTarget> targets = collect_per_lung_targets(manifest);
  for (const size_t row : options.flip ? training_rows : RowIndices()) dataset.images.push_back({row});
  if (options.swap_count > 0) add_swapped_images(training_rows, targets, options, dataset.images);

  if (manifest.has_column(columns::fold))
    log_warning("the folds are dropped, since augmented images would leak across them");
  dataset.manifest.remove_column(columns::fold);
  for (const char* name : {columns::made_from, columns::made_with})
    dataset.manifest.set_column(name, Strings(manifest.size()));
  for (const AugmentedImage& image : dataset.images) {
    auto cells = build_augmented_cells(image, manifest, targets);

    Strings row;
    for (const std::string& name : dataset.manifest.column_names()) row.push_back(cells[normalize_column_name(name)]);
    dataset.manifest.add_row(std::move(row));
  }

  return dataset;
}

void check_augmented_image_splits(const Table& manifest) {
  const auto row_by_id = build_row_index(manifest.get_column(columns::id));
  const std::vector<Split> splits = read_splits(manifest);
  for (const char* column : {columns::made_from, columns::made_with}) {
    const Strings sources = manifest.get_column_or_blank(column);
    for (size_t row = 0; row < sources.size(); ++row) {
      const auto source = row_by_id.find(sources[row]);
      if (sources[row].empty() ||
          (splits[row] == Split::train && (source == row_by_id.end() || splits[source->second] == Split::train)))
        continue;
      throw InputError(
          "{}: '{}' was augmented from '{}', so both must be in the train split; split first, and then augment",
          manifest.format_location(row), manifest.get_column(columns::id)[row], sources[row]);
    }
  }
}

}  // namespace cxrsev
