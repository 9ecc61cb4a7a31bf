#include "cxrsev/pipeline/inputs/held_out.hpp"

#include <set>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"

namespace cxrsev {
namespace {

// Returns the `config_field` path shared by the runs for which `uses_input` is true, or an empty path if there are
// none.
fs::path get_training_auxiliary_path(const std::vector<RunDirectory>& runs, const char* flag_name,
                                     fs::path DataConfig::* config_field, bool (*uses_input)(const ModelCard&)) {
  std::set<fs::path> paths;
  for (const RunDirectory& run : runs) {
    if (uses_input(run.read_model_card())) paths.insert(load_config(run.config_file()).data.*config_field);
  }
  if (paths.size() > 1)
    throw InputError("the runs were trained with different {0} ({1}); select one with --{0}", flag_name,
                     join(Strings(paths.begin(), paths.end())));
  return paths.empty() ? fs::path() : *paths.begin();
}

// The hash of an unreadable file is blank; the error is reported when the file is decoded.
Strings hash_image_files(const Paths& files) {
  Strings hashes(files.size());
  for_each_image(files.size(), [&](size_t i) { hashes[i] = hash_bytes(read_image_bytes(files[i])).to_hex(); });
  return hashes;
}

}  // namespace

bool selects_stored_validation(const HeldOutOptions& options) {
  return options.manifest_file.empty() && contains({"", "val"}, options.split) &&
         options.auxiliary_inputs.mask_directory.empty() && options.auxiliary_inputs.embeddings_file.empty();
}

fs::path get_manifest_file(const std::vector<RunDirectory>& runs, const HeldOutOptions& options) {
  return options.manifest_file.empty() ? load_config(runs.front().config_file()).data.manifest : options.manifest_file;
}

fs::path get_embeddings_file(const std::vector<RunDirectory>& runs, const HeldOutOptions& options) {
  const fs::path& requested_file = options.auxiliary_inputs.embeddings_file;
  if (!requested_file.empty() || !options.manifest_file.empty()) return requested_file;
  return get_training_auxiliary_path(runs, "embeddings", &DataConfig::embeddings,
                                     [](const ModelCard& card) { return card.spec.zone_embedding_dim > 0; });
}

SplitRows load_split_rows(const std::vector<RunDirectory>& runs, const HeldOutOptions& options) {
  const RunDirectory& run = runs.front();
  AuxiliaryInputs inputs = options.auxiliary_inputs;
  const auto load_from_manifest = [&](const fs::path& file, int fold) {
    Table manifest = read_manifest(file);
    record_manifest_hash(manifest);
    if (fold > 0) set_validation_fold(manifest, fold);
    SplitRows split_rows = select_split(manifest, options.split);
    attach_auxiliary_inputs(split_rows.table, inputs);
    return split_rows;
  };
  if (!options.manifest_file.empty()) return load_from_manifest(options.manifest_file, 0);
  const DataConfig data = load_config(run.config_file()).data;
  if (!file_exists(data.manifest)) {
    throw InputError("{} was trained on the manifest {}, which does not exist; specify a manifest with --manifest",
                     run.path.string(), data.manifest.string());
  }
  if (inputs.mask_directory.empty())
    inputs.mask_directory = get_training_auxiliary_path(runs, "masks", &DataConfig::masks, [](const ModelCard& card) {
      return card.spec.requires_masks() || get_task(card).target_mask_source == TargetMaskSource::lung_masks;
    });
  inputs.embeddings_file = get_embeddings_file(runs, options);
  return load_from_manifest(data.manifest, data.fold);
}

Table filter_training_overlap(const std::vector<RunDirectory>& runs, const SplitRows& split_rows,
                              const HeldOutOptions& options) {
  Table rows = split_rows.table;
  if (parse_split(split_rows.name) == Split::train) return rows;
  for (const RunDirectory& run : runs) {
    if (!file_exists(run.cohort_file()))
      throw InputError("{} is missing, so the images that the run was trained on are unknown",
                       run.cohort_file().string());
  }
  create_leakage_checker(runs).mark_overlaps(rows, hash_image_files(get_image_paths(rows)));
  return select_held_out_rows(rows, options.exclude_training_overlap);
}

}  // namespace cxrsev
