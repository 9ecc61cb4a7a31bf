#include "cxrsev/formats/tables/boxes.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

constexpr size_t max_box_count = 1000;
// This keeps every edge and area finite.
constexpr double max_coordinate = 1e6;

}  // namespace

std::vector<std::vector<Box>> read_boxes(const Table& manifest) {
  const Strings cells = manifest.get_column_or_blank(columns::boxes);
  std::vector<std::vector<Box>> boxes(cells.size());
  for (size_t row = 0; row < cells.size(); ++row) {
    if (is_missing(cells[row])) continue;
    const Strings box_texts = split_text(cells[row], ';');
    if (box_texts.size() > max_box_count) {
      throw InputError("{}: the row has {} boxes, expected at most {}", manifest.format_location(row), box_texts.size(),
                       max_box_count);
    }
    for (const std::string& box_text : box_texts) {
      std::vector<double> coordinates;
      for (const std::string& token : split_text(trim(box_text), ' '))
        coordinates.push_back(parse_number(token).value_or(-1e9));
      const auto is_out_of_range = [](double coordinate) { return std::abs(coordinate) > max_coordinate; };
      if (coordinates.size() != 4 || std::ranges::any_of(coordinates, is_out_of_range) || coordinates[2] <= 0 ||
          coordinates[3] <= 0) {
        throw InputError("{}: a box is '{}', expected x, y, width and height separated by spaces",
                         manifest.format_location(row), box_text);
      }
      boxes[row].push_back({coordinates[0], coordinates[1], coordinates[2], coordinates[3]});
    }
  }
  return boxes;
}

std::string format_boxes(const std::vector<Box>& boxes) {
  Strings parts;
  for (const auto& [x, y, width, height] : boxes) parts.push_back(fmt::format("{} {} {} {}", x, y, width, height));
  return join(parts, ";");
}

}  // namespace cxrsev
