#include "cxrsev/commands/cross_infer.hpp"

#include "branch_models.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/pipeline/evaluation/held_out_predictions.hpp"
#include "cxrsev/pipeline/inputs/manifest_changes.hpp"
#include "cxrsev/pipeline/outputs.hpp"
#include "cxrsev/stats/branch_table.hpp"

namespace cxrsev {

std::vector<OutputSpec> list_cross_infer_outputs(const CrossInferOptions& options) {
  return {describe_cross_inference_output(options.output_directory)};
}

CrossInferResult run_cross_infer(const CrossInferOptions& options, const Runtime& runtime) {
  const std::vector<ModelArtifact> branches = open_branch_models(options.branch_directories);
  const std::vector<RunDirectory> runs = list_runs(branches);
  const SplitRows split_rows = load_split_rows(runs, options.held_out);
  for (const ModelArtifact& branch : branches) {
    const std::string changes = options.held_out.manifest_file.empty() ? format_manifest_changes(branch) : "";
    if (!changes.empty()) log_warning("{}: {}", branch.path.string(), changes);
  }

  const InferenceResult inference = run_inference(branches, filter_training_overlap(runs, split_rows, options.held_out),
                                                  {.skip_unreadable = options.held_out.skip_unreadable,
                                                   .embeddings_file = get_embeddings_file(runs, options.held_out)},
                                                  runtime);
  const Table probabilities = build_branch_probability_table(branches, inference);
  for (const std::string& warning : collect_patient_warnings(probabilities, {})) log_warning("{}", warning);
  CrossInferResult result{.split = split_rows.name,
                          .image_count = probabilities.size(),
                          .skipped_count = inference.skipped_rows.size(),
                          .branch_responses = build_branch_response_table(probabilities, split_rows.name)};
  write_csv(options.output_directory / "probabilities.csv", probabilities);
  write_csv(options.output_directory / "responses.csv", result.branch_responses);
  return result;
}

}  // namespace cxrsev
