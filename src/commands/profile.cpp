#include "cxrsev/commands/profile.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/training/throughput.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/models/registry.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {
namespace {

// An architecture name takes precedence over a directory of the same name, which must be given as ./NAME.
bool is_architecture_name(const std::string& model) {
  return contains(list_model_names(), model) || (!fs::exists(model) && model.find('/') == std::string::npos);
}

std::vector<ModelCard> resolve_model_cards(const ProfileOptions& options) {
  if (is_architecture_name(options.model_name_or_path)) {
    const Config config{.data = {.image_size = options.image_size.value_or(
                                     get_model_traits(options.model_name_or_path).default_image_size)},
                        .model = {.name = options.model_name_or_path}};
    check_model_config(config);
    return {{.spec = create_model_spec(config, options.class_count.value_or(2))}};
  }
  if (options.image_size || options.class_count)
    throw InputError(
        "--image-size and --classes require an architecture name; for a run, both come from its model card");
  const ModelArtifact model = open_model(options.model_name_or_path);
  std::vector<ModelCard> cards;
  for (const RunDirectory& run : model.voting_runs) cards.push_back(run.read_model_card());
  return cards;
}

}  // namespace

std::vector<OutputSpec> list_profile_outputs(const ProfileOptions& options) {
  return {describe_table_output(options.output_file, TableKind::profile)};
}

Table run_profile(const ProfileOptions& options, const Runtime& runtime) {
  Strings names;
  Strings image_sizes;
  ModelProfile total_profile;
  for (const ModelCard& card : resolve_model_cards(options)) {
    const ModelProfile profile =
        profile_model(card.spec, runtime.device, card.full_precision ? Precision::fp32 : Precision::automatic);
    names.push_back(card.spec.name);
    image_sizes.push_back(std::to_string(card.spec.image_size));
    total_profile.parameter_count += profile.parameter_count;
    for (const auto counter : {&FlopCounts::conv_linear_macs, &FlopCounts::attention_macs, &FlopCounts::norm_flops})
      total_profile.flops.*counter += profile.flops.*counter;
    total_profile.latency_ms += profile.latency_ms;
    total_profile.device_description = profile.device_description;
  }
  Table table({"model", "image_size", "parameters", "gflops", "attention_gflops", "latency_ms", "compute"});
  table.add_row({join(names, " + "), join(image_sizes, " + "), std::to_string(total_profile.parameter_count),
                 format_number(total_profile.flops.gflops()),
                 format_number(FlopCounts{.attention_macs = total_profile.flops.attention_macs}.gflops()),
                 fmt::format("{:.3f}", total_profile.latency_ms), total_profile.device_description});
  if (!options.output_file.empty()) {
    Table output_table = table;
    output_table.set_column("run", Strings{is_architecture_name(options.model_name_or_path)
                                               ? ""
                                               : resolve_path(options.model_name_or_path)
                                                     .lexically_relative(resolve_parent_directory(options.output_file))
                                                     .string()});
    if (!is_architecture_name(options.model_name_or_path))
      set_model_id(output_table, open_model(options.model_name_or_path).id);
    write_csv(options.output_file, output_table);
  }
  return table;
}

}  // namespace cxrsev
