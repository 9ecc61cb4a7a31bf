#include "cxrsev/formats/artifacts/run_directory.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/artifact_layouts.hpp"
#include "cxrsev/formats/artifacts/safetensors_header.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/provenance.hpp"

namespace cxrsev {

Paths RunDirectory::list_files() const {
  Paths paths;
  for (const std::string& name : run_layout.file_names) paths.push_back(path / name);
  return paths;
}

ModelCard RunDirectory::read_model_card() const {
  if (file_exists(model_card_file())) return cxrsev::read_model_card(model_card_file());
  if (!fs::exists(path)) throw InputError("the run directory {} does not exist", path.string());
  throw InputError("{} is not a run directory: it has no model.json{}", path.string(),
                   fs::exists(path / "best") ? "; a sweep's best trial is in its best/ directory" : "");
}

void RunDirectory::require_weights() const {
  if (file_exists(weights_file())) return;
  throw InputError("{} has no weights: {}", path.string(),
                   file_exists(history_file())
                       ? "the weights file was removed, or the sweep kept only the best trial's weights"
                       : "the run has not completed an epoch");
}

void RunDirectory::link_files_into(const RunDirectory& destination) const {
  fs::create_directory(destination.path);
  for (const fs::path& file : list_files()) {
    if (!fs::exists(file)) continue;
    std::error_code link_error;
    fs::create_hard_link(fs::canonical(file), destination.path / file.filename(), link_error);
    if (link_error) fs::copy_file(file, destination.path / file.filename());
  }
}

std::string RunDirectory::read_model_id() const {
  try {
    return format_model_id(read_safetensors_checksum(weights_file()));
  } catch (const InputError&) {
    const Json summary = is_finished() ? read_json(summary_file()) : Json();
    return summary.contains(model_id_column) ? format_json_unquoted(summary[model_id_column]) : "";
  }
}

History RunDirectory::read_history() const { return History(read_csv(history_file(), {"epoch"})); }

Table RunDirectory::read_cohort() const { return read_csv(cohort_file(), {"id"}); }

Table RunDirectory::read_skipped_images() const {
  return file_exists(skipped_file()) ? read_csv(skipped_file(), {"id"}) : Table();
}

}  // namespace cxrsev
