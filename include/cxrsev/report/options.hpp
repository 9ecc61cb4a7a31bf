// Declares the options that determine the contents of a report.
#pragma once

#include <string>

#include "cxrsev/stats/intervals.hpp"

namespace cxrsev {

struct ReportContentOptions {
  std::string positive_class;  // applies to two-class tables that have this label and record no positive class
  // If neither `include_images` nor `exclude_images` is set, the report embeds only the demo's synthetic phantom
  // images.
  bool include_images = false;
  bool exclude_images = false;
  BootstrapOptions bootstrap;
};

}  // namespace cxrsev
