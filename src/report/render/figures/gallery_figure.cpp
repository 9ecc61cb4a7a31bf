// Builds the gallery of example radiographs in the Cohort section.
#include <algorithm>

#include "cohort_figures.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/boxes.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/image.hpp"
#include "cxrsev/imaging/overlay.hpp"
#include "cxrsev/imaging/writers.hpp"
#include "report/render/chart.hpp"

namespace cxrsev {
namespace {

struct GalleryImage {
  std::string data_uri;
  std::vector<Box> normalized_boxes;  // in fractions of the image width and height
};

// The images at the lower quartile, median and upper quartile of one tier's box area.
using GalleryRow = std::array<GalleryImage, 3>;

GalleryImage load_gallery_image(const fs::path& file, std::vector<Box> boxes) {
  constexpr int thumbnail_size = 280;
  const Image image = read_image(file);
  const double width = image.metadata.columns;
  const double height = image.metadata.rows;
  for (Box& box : boxes) {
    box = to_standard_orientation(box, image.metadata);
    box = {box.x / width, box.y / height, box.width / width, box.height / height};
  }
  return {encode_png_data_uri(render_image(image, thumbnail_size, thumbnail_size), thumbnail_size), boxes};
}

ReportFigure render_gallery_figure(const std::vector<GalleryRow>& tiers) {
  Chart chart(Axis::create_categorical("Box area within the tier", {"lower quartile", "median", "upper quartile"}),
              Axis::create_categorical("Tier", {tier_labels.begin(), tier_labels.end()}).create_reversed(), 420, 420);
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    for (size_t column = 0; column < 3; ++column) {
      const auto to_chart_point = [&](double x, double y) {
        return ChartPoint{static_cast<double>(column) + 0.96 * (x - 0.5), static_cast<double>(tier) + 0.96 * (y - 0.5)};
      };
      chart.draw_image(tiers[tier][column].data_uri, to_chart_point(0, 0), to_chart_point(1, 1));
      for (const Box& box : tiers[tier][column].normalized_boxes) {
        chart.draw_rectangle({"box", 1, true}, to_chart_point(box.x, box.y),
                             to_chart_point(box.x + box.width, box.y + box.height));
      }
    }
  }
  return chart.render_figure("gallery", "Example radiographs of each tier, with their bounding boxes.");
}

}  // namespace

std::optional<ReportFigure> try_build_gallery_figure(const Table& manifest) {
  if (!manifest.has_column(columns::path) || !manifest.has_column(columns::area) ||
      !manifest.has_column(columns::boxes))
    return std::nullopt;
  const OptionalNumbers areas = manifest.parse_numeric_column(columns::area);
  const Strings& labels = manifest.get_column(columns::label);
  const auto boxes = read_boxes(manifest);
  std::vector<GalleryRow> tiers;
  for (const std::string& tier : tier_labels) {
    RowIndices rows;
    for (size_t row = 0; row < labels.size(); ++row) {
      if (labels[row] == tier) rows.push_back(row);
    }
    if (rows.empty()) return std::nullopt;
    std::ranges::stable_sort(rows, {}, [&](size_t row) { return areas[row]; });
    GalleryRow& images = tiers.emplace_back();
    for (size_t quartile = 1; quartile <= 3; ++quartile) {
      const size_t row = rows[quartile * rows.size() / 4];
      try {
        images[quartile - 1] = load_gallery_image(manifest.get_column(columns::path)[row], boxes[row]);
      } catch (const InputError& error) {
        log_info("omitting the gallery, because an image cannot be read: {}", error.what());
        return std::nullopt;
      }
    }
  }
  return render_gallery_figure(tiers);
}

}  // namespace cxrsev
