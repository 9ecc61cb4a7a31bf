// Parses and formats the bounding boxes in a manifest's `boxes` column.
#pragma once

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct Box {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;

  auto operator<=>(const Box&) const = default;
};

// The width and height in pixels of RSNA's images, and of the reference frame in which `area` is measured.
constexpr double area_reference_image_size = 1024;

// Returns each row's boxes in the pixel coordinates of its image file. All rows are empty if the column is absent.
std::vector<std::vector<Box>> read_boxes(const Table& manifest);
// Returns a `boxes` cell: "X Y WIDTH HEIGHT" for each box, separated by semicolons.
std::string format_boxes(const std::vector<Box>& boxes);

}  // namespace cxrsev
