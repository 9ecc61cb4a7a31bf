// Rasterizes display shutters (DICOM PS3.3, C.7.6.11). Their coordinates are 1-based, and their edges are visible.
#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

#include "cxrsev/core/text.hpp"
#include "dicom.hpp"

namespace cxrsev {
namespace {

// The coordinate limit is twice the maximum of Rows and Columns. These limits bound the time that rasterization takes.
constexpr double max_shutter_coordinate = 131'072;
constexpr size_t max_vertex_count = 4096;

// Returns no values if the attribute is absent or any value is invalid.
std::vector<int> read_shutter_coordinates(DcmItem& shutter, const DcmTagKey& tag) {
  std::vector<int> coordinates;
  for (const double number : read_dicom_numbers(shutter, tag)) {
    if (std::abs(number) > max_shutter_coordinate) return {};
    coordinates.push_back(static_cast<int>(std::lround(number)));
  }
  return coordinates;
}

// Returns a pixel's height divided by its width.
double read_pixel_aspect_ratio(DcmDataset& dataset) {
  for (const DcmTagKey& tag : {DCM_PixelAspectRatio, DCM_PixelSpacing, DCM_ImagerPixelSpacing}) {
    const std::vector<double> sizes = read_dicom_numbers(dataset, tag);
    if (sizes.size() == 2 && sizes[0] > 0 && sizes[1] > 0) return std::clamp(sizes[0] / sizes[1], 1e-3, 1e3);
  }
  return 1;
}

// Each of these sets the pixels inside its shape to 255, or none if the shape is invalid.

void draw_rectangular_aperture(DcmItem& shutter, cv::Mat& aperture) {
  std::vector<int> edges;
  for (const DcmTagKey& tag : {DCM_ShutterLeftVerticalEdge, DCM_ShutterRightVerticalEdge,
                               DCM_ShutterUpperHorizontalEdge, DCM_ShutterLowerHorizontalEdge}) {
    const std::vector<int> values = read_shutter_coordinates(shutter, tag);
    if (values.size() != 1) return;
    edges.push_back(values.front() - 1);
  }
  if (edges[0] >= edges[1] || edges[2] >= edges[3]) return;
  const cv::Rect rectangle(cv::Point(edges[0], edges[2]), cv::Point(edges[1] + 1, edges[3] + 1));
  aperture(rectangle & cv::Rect({0, 0}, aperture.size())) = 255;
}

void draw_circular_aperture(DcmItem& shutter, double pixel_aspect_ratio, cv::Mat& aperture) {
  const std::vector<int> center = read_shutter_coordinates(shutter, DCM_CenterOfCircularShutter);  // row, column
  const std::vector<int> radius = read_shutter_coordinates(shutter, DCM_RadiusOfCircularShutter);  // in pixel widths
  if (center.size() != 2 || radius.size() != 1 || radius.front() < 1) return;
  for (int row = 0; row < aperture.rows; ++row) {
    const double distance = std::abs(row + 1 - center[0]) * pixel_aspect_ratio;
    if (distance > radius.front()) continue;
    const int half_width = static_cast<int>(std::sqrt((radius.front() - distance) * (radius.front() + distance)));
    const int begin = std::clamp(center[1] - 1 - half_width, 0, aperture.cols);
    const int end = std::clamp(center[1] + half_width, 0, aperture.cols);
    std::fill(aperture.ptr(row) + begin, aperture.ptr(row) + end, 255);
  }
}

void draw_polygonal_aperture(DcmItem& shutter, cv::Mat& aperture) {
  const std::vector<int> values =
      read_shutter_coordinates(shutter, DCM_VerticesOfThePolygonalShutter);  // row, column, ...
  if (values.size() < 6 || values.size() % 2 != 0 || values.size() > 2 * max_vertex_count) return;
  std::vector<cv::Point> vertices;
  for (size_t i = 0; i < values.size(); i += 2) vertices.emplace_back(values[i + 1] - 1, values[i] - 1);
  if (cv::contourArea(vertices) > 0) cv::fillPoly(aperture, std::vector<std::vector<cv::Point>>{vertices}, 255);
}

}  // namespace

Pixels read_shutter_mask(DcmDataset& dataset, int height, int width) {
  DcmItem& shutter = find_functional_group(dataset, DCM_FrameDisplayShutterSequence);
  OFString shape_text;
  shutter.findAndGetOFStringArray(DCM_ShutterShape, shape_text);
  const std::string shapes = to_lower(shape_text.c_str());

  cv::Mat hidden_mask;
  const auto apply_shape = [&](std::string_view name, const auto& draw_shape) {
    if (shapes.find(name) == std::string::npos) return;
    cv::Mat aperture = cv::Mat::zeros(height, width, CV_8U);
    draw_shape(aperture);
    cv::Mat combined_mask = aperture == 0;
    if (!hidden_mask.empty()) combined_mask |= hidden_mask;
    if (cv::countNonZero(combined_mask) < height * width) hidden_mask = combined_mask;
  };
  apply_shape("rectangular", [&](cv::Mat& aperture) { draw_rectangular_aperture(shutter, aperture); });
  apply_shape("circular",
              [&](cv::Mat& aperture) { draw_circular_aperture(shutter, read_pixel_aspect_ratio(dataset), aperture); });
  apply_shape("polygonal", [&](cv::Mat& aperture) { draw_polygonal_aperture(shutter, aperture); });
  if (hidden_mask.empty() || cv::countNonZero(hidden_mask) == 0) return {};
  return {hidden_mask.ptr(), hidden_mask.ptr() + hidden_mask.total()};
}

}  // namespace cxrsev
