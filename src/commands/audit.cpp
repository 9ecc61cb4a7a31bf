#include "cxrsev/commands/audit.hpp"

#include <bit>
#include <nlohmann/json.hpp>

#include "cxrsev/cohort/duplicates.hpp"
#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/provenance.hpp"
#include "cxrsev/pipeline/evaluation/estimate_formats.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {
namespace {

struct ImageAuditResult {
  Table formats;
  Table duplicates{{"id", "split", "other_id", "other_split", "kind", "similarity"}};
  size_t skipped_count = 0;
};

ImageAuditResult audit_images(const Table& manifest, bool skip_unreadable) {
  const Paths files = get_image_paths(manifest);
  std::vector<PerceptualHash> perceptual_hashes(files.size());
  Strings formats(files.size());
  ProgressBar progress("reading images", files.size());
  const Strings errors = for_each_image(files.size(), [&](size_t i) {
    const Image image = read_image(files[i]);
    perceptual_hashes[i] = compute_perceptual_hash(image);
    const ImageMetadata& metadata = image.metadata;
    // The height is rounded down to a power of two, because in some data sets every image has a different size.
    formats[i] = fmt::format("{} {}-bit {} from {} px",
                             metadata.transfer_syntax.empty() ? metadata.format : metadata.transfer_syntax,
                             metadata.bits_stored, metadata.photometric, std::bit_floor<unsigned>(metadata.rows));
    progress.advance();
  });
  ImageAuditResult result;
  result.skipped_count =
      report_unreadable_images(manifest, errors, skip_unreadable,
                               "pass --skip-unreadable to skip them, or --no-images to audit only the table")
          .size();
  const Strings& ids = manifest.get_column(columns::id);
  const Strings splits = manifest.get_column_or_blank(columns::split);
  result.formats.set_column(columns::id, ids);
  result.formats.set_column("format", formats);
  for (const auto& [row, other_row, similarity, is_identical] : find_duplicates(perceptual_hashes, splits)) {
    result.duplicates.add_row({ids[row], splits[row], ids[other_row], splits[other_row],
                               is_identical ? "identical" : "near-identical", fmt::format("{:.4f}", similarity)});
  }
  return result;
}

}  // namespace

std::vector<OutputSpec> list_audit_outputs(const AuditOptions& options) {
  return {describe_audit_output(options.output_directory)};
}

AuditResult run_audit(const AuditOptions& options) {
  Table manifest = read_manifest(options.manifest_file);
  const std::string manifest_hash = hash_manifest(manifest);
  std::optional<ImageAuditResult> image_audit;
  if (manifest.has_column(columns::path) && !options.skip_images) {
    image_audit = audit_images(manifest, options.skip_unreadable);
    manifest.set_column("format", image_audit->formats.get_column("format"));
  }
  AuditResult result{.audit = audit_manifest(manifest, options.bootstrap), .manifest_hash = manifest_hash};
  if (image_audit) {
    result.audit.duplicates = image_audit->duplicates;
    result.skipped_count = image_audit->skipped_count;
  }
  result.findings = format_audit_findings(result.audit);
  if (!options.output_directory.empty()) {
    if (image_audit) {
      write_csv(options.output_directory / "duplicates.csv", image_audit->duplicates);
      write_csv(options.output_directory / "formats.csv", image_audit->formats);
    }
    write_json(options.output_directory / "audit.json", audit_result_to_json(result));
  }
  return result;
}

Json audit_result_to_json(const AuditResult& result) {
  const ManifestAudit& audit = result.audit;
  Json document{{manifest_hash_column, result.manifest_hash},
                {"images", audit.image_count},
                {"skipped", result.skipped_count},
                {"patients", audit.patient_count ? Json(*audit.patient_count) : Json()},
                {"patients_in_several_splits", audit.patient_count ? Json(audit.cross_split_patient_count) : Json()},
                {"val_sharing_patient_with_train", audit.val_patient_overlap_fraction},
                {"test_sharing_patient_with_train", audit.test_patient_overlap_fraction},
                {"counts", audit.label_counts_by_split},
                {"duplicates", audit.duplicates ? Json::array() : Json()},
                {"shortcuts", Json::array()},
                {"findings", result.findings}};
  for (size_t row = 0; audit.duplicates && row < audit.duplicates->size(); ++row) {
    Json& pair = document["duplicates"].emplace_back();
    for (const char* name : {"id", "split", "other_id", "other_split", "kind"})
      pair[name] = audit.duplicates->get_column(name)[row];
  }
  for (const auto& [task, image_count, shortcuts] : audit.shortcuts) {
    for (const Shortcut& shortcut : shortcuts) {
      document["shortcuts"].push_back({{"task", task},
                                       {"attribute", shortcut.attribute},
                                       {"images", image_count},
                                       {"metrics", estimates_to_json({shortcut.accuracy, shortcut.balanced_accuracy})},
                                       {"chance", shortcut.chance_level},
                                       {"gives_label_away", shortcut.is_predictive_of_label()}});
    }
  }
  return document;
}

}  // namespace cxrsev
