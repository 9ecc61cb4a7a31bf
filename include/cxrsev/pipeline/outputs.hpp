// Declares the OutputSpec of each kind of command output, which recognizes the files of an earlier invocation.
#pragma once

#include "cxrsev/core/io/output_guard.hpp"

namespace cxrsev {

enum class TableKind {
  other,
  manifest,
  exclusions,
  predictions,
  branch_probabilities,
  routing_decisions,
  conformal_sets,
  saliency_maps,
  profile
};

// Classifies a table by its header. Returns `other` for a label sheet, and for predictions with columns that `predict`
// does not write.
TableKind read_table_kind(const fs::path& file);

// The command may replace an existing table that is of `kind`, or that has the same columns as `input_file`.
OutputSpec describe_table_output(const fs::path& file, TableKind kind, const fs::path& input_file = {});
// Describes a table that is removed as stale if the command does not write it.
OutputSpec describe_optional_table_output(const fs::path& file, TableKind kind);
// The command may replace an existing JSON file that contains `key`.
OutputSpec describe_json_output(const fs::path& file, const std::string& description, const std::string& key);
OutputSpec describe_embeddings_output(const fs::path& file);

OutputSpec describe_audit_output(const fs::path& directory);
OutputSpec describe_cross_inference_output(const fs::path& directory);
OutputSpec describe_explanation_output(const fs::path& directory);
OutputSpec describe_report_output(const fs::path& directory);
OutputSpec describe_export_output(const fs::path& directory);
OutputSpec describe_inspection_output(const fs::path& directory);
// Describes images that runs train on and users may edit, such as masks. Replacing any file requires --force.
OutputSpec describe_training_images_output(const fs::path& directory);

OutputSpec describe_run_output(const fs::path& directory);
OutputSpec describe_sweep_output(const fs::path& directory);
OutputSpec describe_ensemble_output(const fs::path& directory);
// Protects no files, because each step declares its own outputs.
OutputSpec describe_study_output(const fs::path& directory);
OutputSpec describe_demo_output(const fs::path& directory);

// This file in the --png directory of `inspect` holds a [file name, hash] pair for each image written there.
constexpr const char* inspection_record_file_name = ".cxrsev-inspect.json";

}  // namespace cxrsev
