#include "cxrsev/commands/index.hpp"

#include "cxrsev/cohort/split.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/identifiers.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {

Strings list_match_fields() {
  Strings fields = dicom_identifier_names;
  fields.emplace_back("file");
  return fields;
}

std::vector<OutputSpec> list_index_outputs(const IndexOptions& options) {
  return {describe_table_output(options.output_file, TableKind::manifest),
          describe_optional_table_output(options.get_exclusions_file(), TableKind::exclusions)};
}

DirectoryIndex run_index(const IndexOptions& options) {
  const fs::path& label_sheet_file = options.sources.label_sheet.file;
  const fs::path& directory = options.sources.directory;
  if (label_sheet_file.empty() && file_exists(directory / "stage_2_train_labels.csv")) {
    throw InputError("{} is an RSNA directory, whose labels are in a table; use cxrsev annotate-extent",
                     directory.string());
  }
  DirectoryIndex index = index_directory(options.sources);
  // An existing manifest, such as the one that `export` writes, may have patient ids that the paths lack.
  if (const fs::path existing_manifest = directory / "manifest.csv";
      file_exists(existing_manifest) && !index.manifest.has_column(columns::patient) &&
      read_file(existing_manifest, 1000 * megabyte).find("patient") != std::string::npos) {
    OutputGuard::add_inputs({existing_manifest});
    log_warning("the paths contain no patient ids, but {} may contain them; consider using that manifest directly",
                existing_manifest.string());
  }
  Table exclusions = index.excluded_files;
  Strings input_files(index.sheet_files.begin(), index.sheet_files.end());
  for (const std::string& file : exclusions.get_column(columns::path)) input_files.push_back(directory / file);
  for (const std::string& row : index.unmatched_rows) exclusions.add_row({"", row + " matches no image"});

  OutputGuard::add_inputs(input_files);
  save_manifest(options.output_file, index.manifest);
  if (exclusions.size() > 0) write_csv(options.get_exclusions_file(), exclusions);
  if (const size_t patient_count =
          index.manifest.has_column(columns::split) ? count_cross_split_patients(index.manifest) : 0;
      patient_count > 0) {
    log_warning(
        "{} patients are in more than one of the predefined splits; cxrsev split --keep-test or --replace "
        "separates them",
        patient_count);
  }
  return index;
}

}  // namespace cxrsev
