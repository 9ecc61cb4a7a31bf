#include "cxrsev/commands/audit.hpp"

#include <fmt/format.h>

#include <numeric>

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

std::string format_class_balance(const ManifestAudit& audit) {
  Table table({"split", "label", "images", "fraction"});
  for (const char* split : {"all", "train", "val", "test"}) {
    if (!audit.label_counts_by_split.contains(split)) continue;
    double split_image_count = 0;
    for (const auto& [label, count] : audit.label_counts_by_split.at(split))
      split_image_count += static_cast<double>(count);
    for (const auto& [label, count] : audit.label_counts_by_split.at(split)) {
      table.add_row(
          {split, label, std::to_string(count), fmt::format("{:.3f}", static_cast<double>(count) / split_image_count)});
    }
  }
  return format_text_table(table);
}

std::string format_audit_result(const AuditResult& result) {
  const ManifestAudit& audit = result.audit;
  Table shortcuts({"task", "attribute", "accuracy", "balanced accuracy"});
  for (const TaskShortcuts& task : audit.shortcuts) {
    for (const Shortcut& shortcut : task.shortcuts) {
      shortcuts.add_row({task.task, shortcut.attribute, format_result_estimate(shortcut.accuracy),
                         format_result_estimate(shortcut.balanced_accuracy)});
    }
  }
  const bool has_labels = !audit.label_counts_by_split.empty();
  std::string text = fmt::format(
      "{} images of {} patients\n{}{}\n{}\n", audit.image_count,
      audit.patient_count ? std::to_string(*audit.patient_count) : "unknown",
      format_skipped_count(result.skipped_count), has_labels ? format_class_balance(audit) : "",
      has_labels ? format_text_table(shortcuts) : "The manifest has no labels, so shortcuts are unchecked.");
  if (!audit.duplicates) {
    text += "The images were not read, so duplicates and file formats are unchecked.\n";
  } else if (audit.duplicates->size() > 0) {
    RowIndices displayed_rows(std::min<size_t>(audit.duplicates->size(), 10));
    std::iota(displayed_rows.begin(), displayed_rows.end(), 0);
    text += format_text_table(audit.duplicates->select_rows(displayed_rows)) + '\n';
  }
  const char* no_findings_text = has_labels ? "No leak or shortcut was found." : "No leak was found.";
  return text + (result.findings.empty() ? no_findings_text : join(result.findings, "\n")) + '\n';
}

class AuditCommand : public Command {
  CommandHelp get_help() const override {
    return {"audit", "Check a manifest for leakage between splits and for attributes that predict the label",
            "split.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("MANIFEST", options_.manifest_file, "The manifest to audit").set_required();
    flags.add("--no-images", options_.skip_images, "Audit only the table, without reading the images");
    declare_skip_unreadable_flag(flags, options_.skip_unreadable);
    declare_bootstrap_flags(flags, options_.bootstrap);
    flags.add_output_path("--out", options_.output_directory,
                          "The output directory for audit.json, duplicates.csv and formats.csv");
  }

  std::vector<OutputSpec> list_outputs() const override { return list_audit_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const AuditResult result = run_audit(options_);
    return {audit_result_to_json(result), format_audit_result(result)};
  }

  AuditOptions options_;
};

const CommandRegistration<AuditCommand> audit_registration(CommandGroup::data, 40);

}  // namespace
}  // namespace cxrsev
