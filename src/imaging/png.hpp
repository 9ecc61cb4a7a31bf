// Encodes PNG files for writers.cpp and overlay.cpp.
#pragma once

#include <opencv2/core.hpp>
#include <string>

namespace cxrsev {

std::string encode_mat_as_png(const cv::Mat& pixels);
std::string format_png_data_uri(const std::string& png);

}  // namespace cxrsev
