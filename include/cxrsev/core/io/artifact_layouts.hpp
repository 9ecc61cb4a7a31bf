// Lists the file names in the directories that hold trained models: runs, ensembles and sweeps.
#pragma once

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

struct ArtifactLayout {
  std::string name;
  Strings marker_names;  // a directory has this layout if all of these exist
  Strings file_names;    // includes the markers
};

namespace run_files {

constexpr const char* model_card = "model.json";
constexpr const char* cohort = "cohort.csv";
constexpr const char* skipped = "skipped.csv";
constexpr const char* config = "config.json";
constexpr const char* weights = "model.safetensors";
constexpr const char* predictions = "predictions.csv";
constexpr const char* history = "history.csv";
constexpr const char* events = "events.out.tfevents.cxrsev";
constexpr const char* checkpoint = "resume.safetensors";
constexpr const char* summary = "summary.json";

}  // namespace run_files

// `summary.json` is last, because it marks a run as finished.
inline const ArtifactLayout run_layout{
    .name = "run",
    .marker_names = {run_files::model_card, run_files::config},
    .file_names = {run_files::model_card, run_files::cohort, run_files::skipped, run_files::config, run_files::weights,
                   run_files::predictions, run_files::history, run_files::events, run_files::checkpoint,
                   run_files::summary}};
inline const ArtifactLayout ensemble_layout{
    .name = "ensemble", .marker_names = {"ensemble.json"}, .file_names = {"ensemble.json", "predictions.csv"}};
inline const ArtifactLayout sweep_layout{.name = "sweep",
                                         .marker_names = {"resolved-sweep.json"},
                                         .file_names = {"resolved-sweep.json", "trials.csv", "best"}};

// Returns the layout that reserves the name of `file` in its directory, or null. The file need not exist.
const ArtifactLayout* find_owning_layout(const fs::path& file);

}  // namespace cxrsev
