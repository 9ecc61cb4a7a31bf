#include <dcmtk/dcmdata/dcuid.h>
#include <fmt/format.h>
#include <jconfig.h>
#include <openjpeg.h>

#include <opencv2/core/utility.hpp>

#include "cxrsev/imaging/image.hpp"

namespace cxrsev {

LibraryVersions get_imaging_versions() {
  constexpr int jpeg_version = LIBJPEG_TURBO_VERSION_NUMBER;
  return {{"DCMTK", OFFIS_DCMTK_VERSION_STRING},
          {"OpenCV", cv::getVersionString()},
          {"OpenJPEG", opj_version()},
          {"libjpeg-turbo",
           fmt::format("{}.{}.{}", jpeg_version / 1'000'000, jpeg_version / 1000 % 1000, jpeg_version % 1000)}};
}

}  // namespace cxrsev
