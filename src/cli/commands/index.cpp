#include "cxrsev/commands/index.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"

namespace cxrsev {
namespace {

class IndexCommand : public Command {
  CommandHelp get_help() const override {
    return {"index",
            "Create a manifest from class directories, a public data set, or images with a spreadsheet or masks",
            "chest_xray --out manifest.csv\n"
            "  cxrsev index pacs-export --labels reads.csv --key AccessionNumber --out manifest.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    LabelSheetOptions& sheet = options_.sources.label_sheet;
    flags.add("DIR", options_.sources.directory, "The image directory").set_required();
    flags.add("--labels", sheet.file, "A spreadsheet of labels, saved as CSV");
    flags.add("--key", sheet.key_column, "The --labels column that identifies an image, study or patient")
        .set_placeholder("COLUMN");
    flags.add("--match", sheet.match_field, "The image attribute that the keys match [detected]")
        .set_choices(list_match_fields());
    flags.add("--label-column", sheet.label_column, "The --labels column that holds the label [label]")
        .set_placeholder("COLUMN");
    flags.add("--keep", sheet.kept_columns, "Copy this --labels column to the manifest; may be repeated")
        .set_placeholder("COLUMN");
    flags.add("--keep-lateral", options_.sources.keep_lateral, "Keep lateral views");
    flags.add("--subtypes", options_.sources.parse_subtypes, "Label Kermany's pneumonia as bacterial or viral");
    flags.add("--file-ids", options_.sources.keep_file_ids,
              "Use file names as ids, even where patients are pseudonymized");
    flags.add_output_path("--out", options_.output_file, "The manifest to write").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_index_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const auto [layout, manifest, excluded_files, unmatched_rows, sheet_files] = run_index(options_);
    const char* counted_column = manifest.has_column(columns::label) ? "label" : "split";
    const ValueCounts counts = count_values(manifest.get_column_or_blank(counted_column));
    std::string text = fmt::format("{} images ({})\n{}", manifest.size(), layout,
                                   counts.empty() ? "" : format_counts_table(counted_column, counts));
    if (excluded_files.size() > 0) {
      text += fmt::format("Excluded files: {}\n", join_truncated(excluded_files.get_column(columns::path)));
    }
    if (!unmatched_rows.empty()) text += fmt::format("Rows that match no image: {}\n", join_truncated(unmatched_rows));
    if (excluded_files.size() + unmatched_rows.size() > 0) {
      text += fmt::format("{} lists every exclusion with its reason\n", options_.get_exclusions_file().string());
    }
    return {{{"images", manifest.size()},
             {"layout", layout},
             {"counts", counts},
             {"files_left_out", table_to_json(excluded_files, excluded_files.column_names())},
             {"unmatched_rows", unmatched_rows}},
            text};
  }

  IndexOptions options_;
};

const CommandRegistration<IndexCommand> index_registration(CommandGroup::data, 10);

}  // namespace
}  // namespace cxrsev
