// Declares the flags that several commands share.
#pragma once

#include "cxrsev/commands/shared_options.hpp"
#include "flags.hpp"

namespace cxrsev {

inline void declare_config_flags(FlagSet& flags, fs::path& config_file, Strings& overrides) {
  flags.add_config_path("CONFIG", config_file, "The JSON config").set_required();
  flags.add("--set", overrides, "Override a config key; may be repeated").set_placeholder("KEY=VALUE");
}

inline void declare_skip_unreadable_flag(FlagSet& flags, bool& skip_unreadable) {
  flags.add("--skip-unreadable", skip_unreadable, "Skip unreadable images, and report their count");
}

inline void declare_split_flag(
    FlagSet& flags, std::string& split,
    const std::string& help = "The split to evaluate [val; all if there is at most one split]") {
  flags.add("--split", split, help).set_choices({"train", "val", "test", "all"});
}

inline void declare_label_map_flag(FlagSet& flags, Strings& label_mappings) {
  flags.add("--map", label_mappings, "Map a label to a class; an empty class excludes the label")
      .set_placeholder("LABEL=CLASS");
}

inline void declare_exclude_training_overlap_flag(FlagSet& flags, bool& exclude_training_overlap) {
  flags.add("--leave-out-seen", exclude_training_overlap, "Exclude images that were used in training");
}

inline void declare_masks_flag(FlagSet& flags, fs::path& mask_directory) {
  flags.add("--masks", mask_directory, "A directory of lung masks, named by image id [the manifest's mask column]");
}

inline void declare_auxiliary_input_flags(FlagSet& flags, AuxiliaryInputs& inputs) {
  declare_masks_flag(flags, inputs.mask_directory);
  flags.add("--embeddings", inputs.embeddings_file, "For tmf_rse: the zone embeddings that cxrsev embed wrote");
}

inline void declare_held_out_flags(FlagSet& flags, HeldOutOptions& options) {
  flags.add("--manifest", options.manifest_file, "The images to evaluate [the manifest used in training]");
  declare_split_flag(flags, options.split);
  declare_exclude_training_overlap_flag(flags, options.exclude_training_overlap);
  declare_skip_unreadable_flag(flags, options.skip_unreadable);
  declare_auxiliary_input_flags(flags, options.auxiliary_inputs);
}

inline void declare_class_order_flag(FlagSet& flags, std::string& class_order) {
  flags.add("--order", class_order, "Ordinal classes, from the least to the most severe [the severity tiers]")
      .set_placeholder("CLASS,CLASS,...");
}

inline void declare_evaluation_flags(FlagSet& flags, EvaluationDataOptions& options) {
  declare_held_out_flags(flags, options.held_out);
  declare_label_map_flag(flags, options.label_mappings);
  flags.add("--positive", options.positive_class, "The positive class of a binary task [the class that is not normal]");
  declare_class_order_flag(flags, options.class_order);
}

inline void declare_bootstrap_flags(FlagSet& flags, BootstrapOptions& options) {
  flags.add("--resamples", options.resample_count, "Bootstrap resamples [2000; fewer above 100,000 rows]")
      .set_range(100, 1'000'000);
  flags.add("--seed", options.seed, "The seed of the bootstrap");
}

}  // namespace cxrsev
