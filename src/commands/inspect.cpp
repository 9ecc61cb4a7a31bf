#include "cxrsev/commands/inspect.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/plausibility.hpp"
#include "cxrsev/pipeline/image_outputs.hpp"
#include "cxrsev/pipeline/outputs.hpp"
#include "png_rendering.hpp"

namespace cxrsev {
namespace {

void compute_pixel_statistics(const Image& image, InspectResult& inspection) {
  inspection.min_value = inspection.max_value = image.get_stored_value(image.pixel_codes.front());
  int64_t sum = 0;
  for (const uint16_t code : image.pixel_codes) {
    const int value = image.get_stored_value(code);
    inspection.min_value = std::min(inspection.min_value, value);
    inspection.max_value = std::max(inspection.max_value, value);
    sum += value;
  }
  inspection.mean_value = static_cast<double>(sum) / static_cast<double>(image.pixel_codes.size());
}

// Adds `files` to the directory's record, from which a later `inspect` recognizes the images that it may replace. An
// empty hash marks an image that was not written.
void record_png_hashes(const fs::path& directory, const Paths& files, const Strings& hashes) {
  const fs::path record_file = directory / inspection_record_file_name;
  std::map<std::string, std::string> hash_by_name;
  for (const Json& entry : fs::exists(record_file) ? read_json(record_file) : Json::array()) {
    if (entry.is_array() && entry.size() == 2)
      hash_by_name[format_json_unquoted(entry[0])] = format_json_unquoted(entry[1]);
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (!hashes[i].empty()) hash_by_name[files[i].filename()] = hashes[i];
  }
  Json record = Json::array();
  for (const auto& [name, hash] : hash_by_name) record.push_back(Json::array({name, hash}));
  write_file(record_file, format_json(record));
}

}  // namespace

std::vector<OutputSpec> list_inspect_outputs(const InspectOptions& options) {
  return {describe_inspection_output(options.png_directory)};
}

std::vector<InspectResult> run_inspect(const InspectOptions& options) {
  const Table manifest = create_manifest_from_paths(options.image_paths);
  const Paths files = get_image_paths(manifest);
  Paths png_files;
  if (!options.png_directory.empty()) {
    OutputGuard::add_inputs(manifest.get_column(columns::path));
    for (const std::string& id : manifest.get_column(columns::id))
      png_files.push_back(options.png_directory / (sanitize_file_name(id) + ".png"));
    check_image_output_files(png_files,
                             [&](size_t i) { return render_image_to_png(read_image(files[i]), options.image_size); });
  }
  std::vector<InspectResult> inspections(files.size());
  ProgressBar progress("reading images", files.size());
  Strings png_hashes(png_files.size());
  const DeferredFlush flush(options.png_directory);
  const Strings errors = for_each_image(files.size(), [&](size_t i) {
    const Image image = read_image(files[i]);
    inspections[i].metadata = image.metadata;
    inspections[i].transform = image.transform_description;
    inspections[i].implausibility_reason = find_implausibility(image);
    compute_pixel_statistics(image, inspections[i]);
    if (!png_files.empty()) {
      const std::string png = render_image_to_png(image, options.image_size);
      write_file(inspections[i].png_file = png_files[i], png, /*flush=*/false);
      png_hashes[i] = hash_bytes(png).to_hex();
    }
    progress.advance();
  });
  for (size_t i = 0; i < files.size(); ++i) {
    inspections[i].file = files[i];
    inspections[i].error = errors[i];
  }
  if (!count_values(png_hashes).empty()) record_png_hashes(options.png_directory, png_files, png_hashes);
  return inspections;
}

}  // namespace cxrsev
