#include "cxrsev/imaging/overlay.hpp"

#include <cmath>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <span>

#include "cxrsev/core/error.hpp"
#include "png.hpp"

namespace cxrsev {
namespace {

template <class T>
cv::Mat resize_square_map(std::span<const T> square_map, cv::Size size) {
  cv::Mat resized_map;
  cv::resize(cv::Mat(std::vector<T>(square_map.begin(), square_map.end()), true)
                 .reshape(1, static_cast<int>(std::lround(std::sqrt(square_map.size())))),
             resized_map, size);
  return resized_map;
}

}  // namespace

std::string encode_overlay(const Image& image, std::span<const float> saliency, const std::vector<Box>& boxes,
                           const Pixels& lung_mask) {
  // Intel IPP executes CPUID for every row, which takes a quarter of the run time in a virtual machine.
  cv::ipp::setUseIPP(false);
  const cv::Size size(image.metadata.columns, image.metadata.rows);
  const Pixels gray_pixels = render_image(image, size.height, size.width);
  cv::Mat canvas;
  cv::cvtColor(cv::Mat(gray_pixels).reshape(1, size.height), canvas, cv::COLOR_GRAY2BGR);

  // The alpha is proportional to the saliency, so pixels with zero saliency are unchanged.
  const cv::Mat resized_saliency = resize_square_map(saliency, size);
  cv::Mat colors;
  resized_saliency.convertTo(colors, CV_8U, 255);
  cv::applyColorMap(colors, colors, cv::COLORMAP_PLASMA);
  const cv::Mat alpha = 0.6 * resized_saliency;
  cv::blendLinear(colors, canvas, alpha, cv::Mat(1 - alpha), canvas);

  const int thickness = 1 + std::max(size.width, size.height) / 300;
  if (!lung_mask.empty()) {
    std::vector<std::vector<cv::Point>> contours;
    cv::findContours(resize_square_map<uint8_t>(lung_mask, size) > 127, contours, cv::RETR_EXTERNAL,
                     cv::CHAIN_APPROX_SIMPLE);
    cv::polylines(canvas, contours, /*isClosed=*/true, {233, 180, 86}, thickness);
  }
  for (const Box& stored_box : boxes) {
    const Box box = to_standard_orientation(stored_box, image.metadata);
    cv::rectangle(canvas, cv::Rect2d(box.x, box.y, box.width, box.height) & cv::Rect2d({0, 0}, cv::Size2d(size)),
                  {115, 200, 0}, thickness);
  }
  return encode_mat_as_png(canvas);
}

std::string create_thumbnail_data_uri(const fs::path& overlay_file, int image_size) {
  const std::string bytes = read_image_bytes(overlay_file);
  cv::Mat canvas =
      bytes.empty() ? cv::Mat() : cv::imdecode(std::vector<uchar>(bytes.begin(), bytes.end()), cv::IMREAD_COLOR);
  if (canvas.empty()) throw InputError("{} is not a readable image", overlay_file.string());
  cv::resize(canvas, canvas, {image_size, image_size}, 0, 0, cv::INTER_AREA);
  return format_png_data_uri(encode_mat_as_png(canvas));
}

}  // namespace cxrsev
