#include "labels.hpp"

#include <algorithm>
#include <unordered_map>

#include "cxrsev/cohort/rsna.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

constexpr size_t max_rsna_box_count = 1000;
const Strings rsna_id_columns{"patientId", "id"};

const std::string& get_rsna_id_column(const Table& table) {
  return rsna_id_columns[table.has_column(rsna_id_columns[0]) ? 0 : 1];
}

// Returns the error in one row of the label file, or an empty string. `box` holds x, y, width and height.
std::string find_label_row_error(std::optional<double> target, const OptionalNumbers& box) {
  const auto value_count = std::ranges::count_if(box, [](const auto& value) { return value.has_value(); });
  if (target != 0 && target != 1) return "has a Target that is blank, or neither 0 nor 1";
  if (target == 0) return value_count > 0 ? "has a box, but its Target is 0" : "";
  if (value_count == 0) return "has Target 1, but no box";
  if (value_count < 4) return "has a box that lacks x, y, width or height";
  if (box[2] <= 0 || box[3] <= 0) return "has a box with no area";
  return box[0] < 0 || box[1] < 0 ? "has a box that starts outside the image" : "";
}

// Throws InputError if an image has several readers, since summing their boxes of one opacity would multiply its area.
void require_one_reader_per_image(const Table& table, const Strings& ids) {
  for (const char* name : {"rad_id", "reader", "reader_id", "annotator", "annotator_id", "radiologist", "rater"}) {
    if (!table.has_column(name)) continue;
    const Strings& readers = table.get_column(name);
    const auto first_row_by_id = build_row_index(ids);
    for (size_t row = 0; row < table.size(); ++row) {
      const std::string& first_reader = readers[first_row_by_id.at(ids[row])];
      if (readers[row] == first_reader) continue;
      throw InputError(
          "{}: '{}' has rows from several readers ({} {} and {}); keep one reader or a consensus per image",
          table.format_location(row), ids[row], name, first_reader, readers[row]);
    }
  }
}

void require_pixel_units(const std::vector<RsnaAnnotation>& images, const fs::path& path) {
  bool has_fractional_size = false;
  for (const RsnaAnnotation& image : images) {
    for (const Box& box : image.source_boxes) {
      if (std::max({box.x, box.y, box.width, box.height}) > 1) return;
      has_fractional_size = has_fractional_size || box.width < 1 || box.height < 1;
    }
  }
  if (has_fractional_size)
    throw InputError("{}: every x, y, width and height is at most 1, so the boxes look normalized; expected pixels",
                     path.string());
}

}  // namespace

std::vector<RsnaAnnotation> read_rsna_labels(const fs::path& path) {
  const Table table = read_csv(path, rsna_id_columns);
  const Strings& ids = table.get_column(get_rsna_id_column(table));
  const OptionalNumbers targets = table.parse_numeric_column("Target");
  const std::array box_columns{table.parse_numeric_column("x"), table.parse_numeric_column("y"),
                               table.parse_numeric_column("width"), table.parse_numeric_column("height")};
  if (table.size() == 0) throw InputError("{} has a header but no rows", path.string());
  require_one_reader_per_image(table, ids);

  std::vector<RsnaAnnotation> images;
  std::unordered_map<std::string_view, size_t> index_by_id(table.size());
  ValidationErrors errors;
  for (size_t row = 0; row < table.size(); ++row) {
    const OptionalNumbers box{box_columns[0][row], box_columns[1][row], box_columns[2][row], box_columns[3][row]};
    const std::string error = ids[row].empty() ? "is not a valid id" : find_label_row_error(targets[row], box);
    if (!error.empty()) {
      errors.add("{}: '{}' {}", table.format_location(row), ids[row], error);
      continue;
    }
    const std::string& label = targets[row] == 1 ? opacity_label : negative_label;
    const auto [entry, is_new] = index_by_id.emplace(ids[row], images.size());
    if (is_new) images.push_back({.id = ids[row], .label = label, .source_boxes = {}});
    RsnaAnnotation& image = images[entry->second];
    if (image.label != label) {
      errors.add("{}: '{}' has both Target 0 and Target 1", table.format_location(row), ids[row]);
    } else if (image.source_boxes.size() == max_rsna_box_count) {
      errors.add("{}: '{}' exceeds the limit of {} boxes", table.format_location(row), ids[row], max_rsna_box_count);
    } else if (label == opacity_label) {
      const Box source_box{box[0].value_or(0), box[1].value_or(0), box[2].value_or(0), box[3].value_or(0)};
      if (std::ranges::count(image.source_boxes, source_box) == 0) image.source_boxes.push_back(source_box);
    }
  }
  errors.throw_if_any();
  require_pixel_units(images, path);
  return images;
}

fs::path find_class_info_file(const fs::path& labels_file) {
  const bool is_stage_one = labels_file.filename().string().starts_with("stage_1");
  const fs::path path =
      labels_file.parent_path() / fmt::format("stage_{}_detailed_class_info.csv", is_stage_one ? 1 : 2);
  return file_exists(path) ? path : fs::path();
}

void apply_rsna_classes(const fs::path& path, std::vector<RsnaAnnotation>& images) {
  const std::map<std::string, std::string> label_by_class{
      {normalize_column_name("Normal"), normal_label},
      {normalize_column_name("Lung Opacity"), opacity_label},
      {normalize_column_name("No Lung Opacity / Not Normal"), not_normal_label}};
  const Table all_rows = read_csv(path, rsna_id_columns);
  const Table table = all_rows.deduplicate_by(get_rsna_id_column(all_rows));
  const auto row_by_id = build_row_index(table.get_column(get_rsna_id_column(table)));
  const Strings& classes = table.get_column("class");

  ValidationErrors errors;
  for (RsnaAnnotation& image : images) {
    const auto row = row_by_id.find(image.id);
    if (row == row_by_id.end()) {
      errors.add("{} has no class for '{}'", path.string(), image.id);
      continue;
    }
    const std::string& name = classes[row->second];
    const auto label = label_by_class.find(normalize_column_name(name));
    if (label == label_by_class.end()) {
      errors.add("{}: the class is '{}', expected Normal, Lung Opacity or No Lung Opacity / Not Normal",
                 table.format_location(row->second), name);
    } else if ((label->second == opacity_label) != (image.label == opacity_label)) {
      errors.add("{}: '{}' is {}, which contradicts its Target in the label file", table.format_location(row->second),
                 image.id, name);
    } else {
      image.label = label->second;
    }
  }
  errors.throw_if_any();
}

}  // namespace cxrsev
