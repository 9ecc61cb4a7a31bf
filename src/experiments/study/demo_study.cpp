#include "cxrsev/experiments/study/demo_study.hpp"

#include "cxrsev/cohort/phantoms.hpp"
#include "cxrsev/core/log.hpp"

namespace cxrsev {

StudyOptions write_demo_study(const fs::path& output_directory) {
  // The build embeds these files from configs/rsna/small.
  constexpr std::string_view study_json =
#include "demo_study.inc"
      ;
  constexpr std::string_view sweep_json =
#include "demo_sweep.inc"
      ;
  const fs::path data_directory = output_directory / "synthetic-data";
  log_info("generating synthetic chest phantoms in {}", data_directory.string());
  write_phantoms(data_directory, {});
  write_file(data_directory / "study.json", study_json);
  write_file(data_directory / "sweep.json", sweep_json);
  return {.study_file = data_directory / "study.json",
          .data_directory = data_directory,
          .overrides = {"metadata=" + resolve_path(data_directory / "metadata.csv").string()},
          .output_directory = output_directory};
}

}  // namespace cxrsev
