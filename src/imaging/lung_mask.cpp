#include "cxrsev/imaging/lung_mask.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

namespace cxrsev {

Pixels extract_lung_mask(const Pixels& probability_map, int height, int width) {
  cv::Mat resized_map;
  cv::resize(cv::Mat(probability_map).reshape(1, static_cast<int>(std::lround(std::sqrt(probability_map.size())))),
             resized_map, {width, height});
  std::vector<std::vector<cv::Point>> contours;
  cv::findContours(resized_map > 127, contours, cv::RETR_EXTERNAL, cv::CHAIN_APPROX_SIMPLE);
  std::ranges::stable_sort(contours, std::greater(), [](const auto& contour) { return cv::contourArea(contour); });
  contours.resize(std::min<size_t>(contours.size(), 2));

  Pixels mask(static_cast<size_t>(height) * width);
  cv::Mat canvas(height, width, CV_8U, mask.data());
  cv::drawContours(canvas, contours, -1, 255, cv::FILLED);
  return mask;
}

}  // namespace cxrsev
