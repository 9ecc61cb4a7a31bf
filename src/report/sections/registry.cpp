// Registers the report section builders.
#include "section.hpp"

namespace cxrsev {

// Each of these functions is defined in the file of its section.
// NOLINTBEGIN(readability-redundant-declaration, misc-use-internal-linkage): these checks misread a unity build
SectionBuilder add_warnings_section;
SectionBuilder add_cohort_section;
SectionBuilder add_comparison_sections;
SectionBuilder add_ensembles_section;
SectionBuilder add_external_evaluation_section;
SectionBuilder add_efficiency_section;
SectionBuilder add_saliency_section;
SectionBuilder add_performance_section;
SectionBuilder add_modality_ablation_section;
SectionBuilder add_regression_section;
SectionBuilder add_cross_inference_section;
SectionBuilder add_sweep_section;
SectionBuilder add_training_section;
SectionBuilder add_methods_section;
// NOLINTEND(readability-redundant-declaration, misc-use-internal-linkage)

std::vector<SectionBuilder*> list_section_builders() {
  return {
      add_warnings_section,
      add_cohort_section,
      add_comparison_sections,
      add_ensembles_section,
      add_external_evaluation_section,
      add_efficiency_section,
      add_saliency_section,
      add_performance_section,
      add_modality_ablation_section,
      add_regression_section,
      add_cross_inference_section,
      add_sweep_section,
      add_training_section,
      add_methods_section,
  };
}

}  // namespace cxrsev
