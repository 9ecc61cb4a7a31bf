// Reads CLASS/image or SPLIT/CLASS/image, under any wrapper directories. Kermany's data set is a special case.
#include <algorithm>
#include <regex>
#include <set>

#include "class_evidence.hpp"
#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "layout.hpp"

namespace cxrsev {
namespace {

Strings get_parent_directory_names(const ImageEntry& image) {
  const fs::path parent = image.relative_path.parent_path();
  return {parent.begin(), parent.end()};
}

// Returns the number of wrapper directories, as in an extracted archive: leading path components that all images share,
// that are not split names, and that contain no image directly.
size_t count_wrapper_directories(const std::vector<ImageEntry>& images) {
  const Strings first_directories = get_parent_directory_names(images.front());
  size_t depth = 0;
  const auto is_wrapped = [&](const ImageEntry& image) {
    const Strings directories = get_parent_directory_names(image);
    return directories.size() > depth + 1 && directories[depth] == first_directories[depth] &&
           !normalize_split_alias(directories[depth]);
  };
  while (std::ranges::all_of(images, is_wrapped)) ++depth;
  return depth;
}

// Kaggle's Kermany archive contains a second copy of itself, one level down.
bool is_nested_copy(const ImageEntry& image, size_t depth, const std::set<fs::path>& relative_paths) {
  Strings directories = get_parent_directory_names(image);
  directories.erase(directories.begin() + static_cast<ptrdiff_t>(depth));
  return relative_paths.contains(fs::path(join(directories, "/")) / image.relative_path.filename());
}

// Returns the patient id in a Kermany file name, or an empty string for any other name. Bacterial and viral cases are
// numbered separately.
std::string parse_kermany_patient_id(const fs::path& file) {
  static const std::regex pattern(R"((person\d+_(?:bacteria|virus))_.*|((?:NORMAL2-)?IM-\d+)-.*|)"
                                  R"(((?:NORMAL|BACTERIA|VIRUS)-\d+)-\d+\..*)");
  const std::string name = file.filename().string();
  std::smatch match;
  return std::regex_match(name, match, pattern) ? match.str(1) + match.str(2) + match.str(3) : "";
}

std::string get_lowercase_directory_name(const fs::path& directory) { return to_lower(directory.filename().string()); }

// Rewrites each `relative_path` CLASS/images/FILE to CLASS/FILE, and moves the files in CLASS/masks/ from `images` to
// the `mask` cells of the matching images. Throws if CLASS/ has any other image, since it may be a mask or an
// annotation.
void unwrap_image_directories(std::vector<ImageEntry>& images) {
  std::map<fs::path, std::vector<ImageEntry*>> images_by_directory;
  for (ImageEntry& image : images) images_by_directory[image.path.parent_path()].push_back(&image);
  std::set<fs::path> mask_directories;
  for (const auto& [directory, directory_images] : images_by_directory) {
    const fs::path parent = directory_images.front()->relative_path.parent_path().parent_path();
    if (get_lowercase_directory_name(directory) != "images" || parent.empty() ||
        normalize_split_alias(parent.filename().string()))
      continue;
    Strings ids;
    for (const ImageEntry* image : directory_images) ids.push_back(get_image_id(image->path));
    Strings masks(ids.size());
    for (auto sibling = images_by_directory.upper_bound(directory.parent_path());
         sibling != images_by_directory.end() &&
         *sibling->first.lexically_relative(directory.parent_path()).begin() != "..";
         ++sibling) {
      if (sibling->first == directory) continue;
      if (sibling->first.parent_path() != directory.parent_path() ||
          get_lowercase_directory_name(sibling->first) != "masks") {
        throw InputError(
            "the directories are not classes: {} is next to an images directory, but not in masks/. For this layout, "
            "pass the labels with --labels and --key",
            sibling->second.front()->relative_path.string());
      }
      masks = find_masks(*mask_directories.insert(sibling->first).first, ids);
    }
    for (size_t i = 0; i < directory_images.size(); ++i) {
      directory_images[i]->cells[columns::mask] = masks[i];
      directory_images[i]->relative_path = parent / directory_images[i]->relative_path.filename();
    }
  }
  std::erase_if(images, [&](const ImageEntry& image) { return mask_directories.contains(image.path.parent_path()); });
}

// Sets each image's `label` and `split` cells or its `exclusion_reason`, and returns the name of the layout variant.
std::string assign_labels_from_directories(std::vector<ImageEntry>& images) {
  unwrap_image_directories(images);
  const size_t depth = count_wrapper_directories(images);
  const auto is_in_split_directory = [&](const ImageEntry& image) {
    const Strings directories = get_parent_directory_names(image);
    return directories.size() > depth && normalize_split_alias(directories[depth]);
  };
  const bool has_splits = std::ranges::any_of(images, is_in_split_directory);
  const size_t class_level = depth + (has_splits ? 1 : 0);
  std::set<fs::path> relative_paths;
  for (const ImageEntry& image : images) relative_paths.insert(image.relative_path);

  bool is_kermany = true;
  for (ImageEntry& image : images) {
    const Strings directories = get_parent_directory_names(image);
    if (directories.size() <= class_level) {
      image.exclusion_reason = "in no class folder";
    } else if (has_splits && !is_in_split_directory(image)) {
      image.exclusion_reason = is_nested_copy(image, depth, relative_paths) ? "in a nested copy of the data set"
                                                                            : "in none of the split folders";
    } else {
      const std::string& label = directories[class_level];
      image.cells[columns::label] = to_lower(label) == normal_label ? normal_label : label;
      if (has_splits) image.cells[columns::split] = normalize_split_alias(directories[depth]).value_or("");
      // Kermany's files are JPEG. OsiriX also names the DICOM files that it exports IM-0001-0001.
      is_kermany = is_kermany && image.header.identifiers.empty() && !parse_kermany_patient_id(image.path).empty();
    }
  }
  require_class_directories(images, class_level);
  if (!is_kermany) return has_splits ? "split_folders" : "class_folders";
  for (ImageEntry& image : images) {
    image.cells[columns::label] = to_lower(image.cells[columns::label]);
    image.cells[columns::patient] = parse_kermany_patient_id(image.path);
  }
  return "kermany";
}

// Relabels Kermany's pneumonia images as `bacterial` or `viral`, by file name.
void assign_subtype_labels(std::vector<ImageEntry>& images) {
  for (ImageEntry& image : images) {
    const std::string name = to_lower(image.path.filename().string());
    if (image.cells[columns::label] == normal_label) continue;
    if (name.find("bacteria") != std::string::npos) image.cells[columns::label] = "bacterial";
    if (name.find("virus") != std::string::npos) image.cells[columns::label] = "viral";
  }
}

DirectoryIndex read_class_directories(const DirectoryIndexSpec& spec) {
  std::vector<ImageEntry> images = scan_image_directory(spec.directory);
  const std::string variant_name = assign_labels_from_directories(images);
  if (spec.parse_subtypes) {
    if (variant_name != "kermany")
      throw InputError("--subtypes reads Kermany's file names, which {} does not have", spec.directory.string());
    assign_subtype_labels(images);
  }
  DirectoryIndex index = build_labeled_index(std::move(images), spec);
  index.layout = variant_name;
  return index;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): declared in registry.cpp
DatasetLayout get_class_directory_layout() {
  return {.name = "class_folders",
          .detect = [](const DirectoryIndexSpec& /*spec*/) { return true; },
          .read = read_class_directories};
}

}  // namespace cxrsev
