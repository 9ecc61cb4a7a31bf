// Builds the Ablations and seeds section that follows each comparison section.
#pragma once

#include "cxrsev/report/render/document.hpp"
#include "report/analysis/variants.hpp"

namespace cxrsev {

// Returns the table of ablations, with paired tests against each reference model, and the table of accuracy over seeds.
std::vector<ReportTable> build_variant_tables(const std::vector<ModelVariant>& variants,
                                              const BootstrapOptions& bootstrap);

}  // namespace cxrsev
