// Builds the figures of the Cohort section.
#pragma once

#include <map>

#include "cxrsev/formats/tables/table.hpp"
#include "cxrsev/report/render/document.hpp"

namespace cxrsev {

using AreasByCategory = std::map<std::string, std::vector<double>>;

// Returns the positive box areas of each category in ascending order. `categories` has one entry for each manifest row.
// A category with no positive area is omitted.
AreasByCategory group_areas_by_category(const Table& manifest, const Strings& categories);

// Returns the box, area, sex and split figures that the manifest has columns for. Returns none if the manifest has more
// labels than the palette has colors.
std::vector<ReportFigure> build_cohort_figures(const Table& manifest, const std::vector<double>& tier_thresholds);

// Returns a grid of the radiographs at the quartiles of each tier's box area. Returns nullopt if a required column is
// missing, a tier is empty, or an image cannot be read.
std::optional<ReportFigure> try_build_gallery_figure(const Table& manifest);

}  // namespace cxrsev
