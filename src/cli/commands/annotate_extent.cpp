#include "cxrsev/commands/annotate_extent.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"

namespace cxrsev {
namespace {

class AnnotateExtentCommand : public Command {
  CommandHelp get_help() const override {
    return {"annotate-extent", "Convert the RSNA 2018 labels to a manifest with box areas",
            "--labels rsna/stage_2_train_labels.csv --images rsna/stage_2_train_images \\\n"
            "      --metadata pneumonia-challenge-dataset-mappings_2018.json --out manifest.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    RsnaOptions& sources = options_.sources;
    flags.add("--labels", sources.labels_file, "The label file, with patientId, x, y, width, height and Target")
        .set_required();
    flags.add("--class-info", sources.class_info_file,
              "RSNA's detailed class info file [found in the directory of --labels]");
    flags.add("--images", sources.image_directory, "The image directory; provides paths, sex, age and view");
    flags.add("--metadata", sources.metadata_file, "RSNA's JSON mapping, or a table of id, patient, sex, age and view");
    flags
        .add("--source-size", sources.source_size,
             "The size of the images on which the boxes were drawn, if --images are resized")
        .set_range(1, 65535);
    flags.add("--skip-missing", sources.skip_missing, "Exclude labeled images that have no file in --images");
    flags.add_output_path("--out", options_.output_file, "The manifest to write").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_annotate_extent_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const RsnaCohort cohort = run_annotate_extent(options_);
    const ValueCounts counts = count_values(cohort.manifest.get_column(columns::label));
    return {{{"images", cohort.manifest.size()},
             {"positives", cohort.positive_count},
             {"boxes", cohort.box_count},
             {"missing", cohort.missing_count},
             {"counts", counts}},
            fmt::format("{} images, {} of them positive, with {} boxes\n{}{}", cohort.manifest.size(),
                        cohort.positive_count, cohort.box_count, format_counts_table("label", counts),
                        format_missing_count(cohort.missing_count))};
  }

  std::string format_missing_count(size_t missing_count) const {
    if (missing_count == 0) return "";
    return options_.sources.skip_missing
               ? fmt::format("{} labeled images have no file, and are excluded\n", missing_count)
               : fmt::format("{} not_normal images have no file, and are listed without a path\n", missing_count);
  }

  AnnotateExtentOptions options_;
};

const CommandRegistration<AnnotateExtentCommand> annotate_extent_registration(CommandGroup::rsna_pipeline, 10);

}  // namespace
}  // namespace cxrsev
