#include "cxrsev/pipeline/outputs.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/io/artifact_layouts.hpp"
#include "cxrsev/engine/data/embeddings_file.hpp"
#include "cxrsev/formats/artifacts/explanation_directory.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/predictions.hpp"
#include "cxrsev/formats/tables/provenance.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "cxrsev/pipeline/evaluation/prediction_source.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"

namespace cxrsev {
namespace {

using FilePredicate = std::function<bool(const fs::path&)>;

FilePredicate create_csv_column_predicate(const std::string& name) {
  return [name](const fs::path& file) { return !read_csv_header(file, {name}).empty(); };
}

FilePredicate create_json_key_predicate(const std::string& key) {
  return [key](const fs::path& file) { return read_json(file).contains(key); };
}

OutputSpec describe_file_output(const fs::path& file, std::string description, const FilePredicate& is_owned) {
  return {.path = file, .description = std::move(description), .list_owned_files = [is_owned](const fs::path& path) {
            return is_owned(path) ? Paths{path} : Paths();
          }};
}

// Describes a directory whose files have fixed names. Each predicate recognizes an earlier version of its file.
OutputSpec describe_directory_output(const fs::path& directory, std::string description,
                                     const std::map<std::string, FilePredicate>& predicates) {
  OutputSpec output{directory, std::move(description), /*is_directory=*/true, OutputPolicy::replace_all_owned};
  for (const auto& [name, is_owned] : predicates) output.file_names.push_back(name);
  output.list_owned_files = [predicates](const fs::path& path) {
    Paths files;
    for (const auto& [name, is_owned] : predicates) {
      if (fs::is_regular_file(path / name) && is_owned(path / name)) files.push_back(path / name);
    }
    return files;
  };
  return output;
}

OutputSpec describe_resumable_output(const fs::path& directory, std::string description, Strings file_names,
                                     const FilePredicate& is_owned) {
  OutputSpec output = describe_file_output(directory, std::move(description), is_owned);
  output.is_directory = true;
  output.policy = OutputPolicy::resume;
  output.file_names = std::move(file_names);
  return output;
}

// Returns the existing files among `names`. A stored list may have been edited, so paths outside `directory` are
// ignored.
Paths find_listed_files(const fs::path& directory, const Strings& names) {
  const std::set<std::string> listed_names(names.begin(), names.end());
  Paths files = list_files(directory);
  std::erase_if(files,
                [&](const fs::path& file) { return !listed_names.contains(file.lexically_relative(directory)); });
  return files;
}

Paths list_explanation_files(const fs::path& directory) {
  const ExplanationDirectory explanation{directory};
  Strings names = read_csv(explanation.get_table_file(), {"id"}).get_column("overlay");
  names.insert(names.end(), {explanation.get_table_file().filename(), explanation.get_summary_file().filename()});
  return find_listed_files(directory, names);
}

Paths list_report_files(const fs::path& directory) {
  const Json record = read_json(directory / "report.json");
  if (!record.contains("files") || !record.contains("numbers")) return {};
  Strings names{"report.json"};
  for (const Json& name : record["files"]) names.push_back(format_json_unquoted(name));
  return find_listed_files(directory, names);
}

Paths list_export_files(const fs::path& directory) {
  Strings names = read_csv(directory / "manifest.csv", {"id"}).get_column(columns::path);
  const size_t image_count = names.size();
  names.emplace_back("manifest.csv");
  const Paths files = find_listed_files(directory, names);
  return files.size() == image_count + 1 ? files : Paths();
}

Paths list_inspection_files(const fs::path& directory) {
  const Json hashes = read_json(directory / inspection_record_file_name);
  Paths files{directory / inspection_record_file_name};
  for (const Json& entry : hashes) {
    if (!entry.is_array() || entry.size() != 2) continue;
    // A modified image is not owned, because it may now be a mask that the user drew.
    const fs::path file = directory / fs::path(format_json_unquoted(entry[0])).filename();
    if (fs::is_regular_file(file) && entry[1] == hash_bytes(read_file(file, 1000 * megabyte)).to_hex())
      files.push_back(file);
  }
  return files;
}

// Returns true if `predict` could have written this header. A label sheet, or a table that the user has annotated, has
// additional columns.
bool is_predict_output_header(const Strings& header) {
  static const Strings fixed_names{"id", "label", "decision", "area", "area_pred", "dice", model_id_column};
  static const std::regex target_suffix("|_(pred|aleatoric|epistemic|low|high|reader[0-9]+)");
  Table passthrough_columns;
  copy_passthrough_columns(Table(header), passthrough_columns);
  const Strings targets = list_regression_targets(header);
  const auto is_predict_column = [&](const std::string& name) {
    const auto belongs_to_target = [&](const std::string& target) {
      return name.starts_with(target) && std::regex_match(name.substr(target.size()), target_suffix);
    };
    return contains(fixed_names, name) || passthrough_columns.has_column(name) || is_probability_column(name) ||
           std::ranges::any_of(targets, belongs_to_target);
  };
  const bool has_classes = contains(header, "decision") && std::ranges::count_if(header, is_probability_column) > 1;
  return header.front() == "id" && (has_classes || has_regression_or_dice_columns(header)) &&
         std::ranges::all_of(header, is_predict_column);
}

}  // namespace

TableKind read_table_kind(const fs::path& file) {
  const Strings header = read_csv_header(file, {"id", "reason", "latency_ms"});
  const auto has_column = [&](const char* name) {
    return std::ranges::count(header, normalize_column_name(name), normalize_column_name) > 0;
  };
  if (header == Strings{"path", "reason"}) return TableKind::exclusions;
  if (has_column("attention_gflops")) return TableKind::profile;
  if (!has_column("id")) return TableKind::other;
  if (has_column("decision") && has_column("set")) return TableKind::conformal_sets;
  if (has_column("decision") && has_column("severity_index")) return TableKind::routing_decisions;
  if (has_column("decision") && has_column("overlay")) return TableKind::saliency_maps;
  if (has_column("path")) return TableKind::manifest;
  if (has_column("p1")) return TableKind::branch_probabilities;
  if (is_predict_output_header(header)) return TableKind::predictions;
  const bool has_predictions = has_column("decision") || has_regression_or_dice_columns(header) ||
                               std::ranges::any_of(header, is_probability_column);
  return !has_predictions && (has_column("area") || has_column("split")) ? TableKind::manifest : TableKind::other;
}

OutputSpec describe_table_output(const fs::path& file, TableKind kind, const fs::path& input_file) {
  static const std::map<TableKind, std::string> descriptions{
      {TableKind::other, "a table with the same columns"},
      {TableKind::manifest, "a manifest"},
      {TableKind::exclusions, "a list of excluded files"},
      {TableKind::predictions, "a predictions table from cxrsev"},
      {TableKind::branch_probabilities, "a table of branch probabilities"},
      {TableKind::routing_decisions, "a table of routing decisions"},
      {TableKind::conformal_sets, "a table of conformal sets"},
      {TableKind::saliency_maps, "a table of saliency maps"},
      {TableKind::profile, "a model profile"}};
  return describe_file_output(file, descriptions.at(kind), [=](const fs::path& path) {
    if (kind != TableKind::other && read_table_kind(path) == kind) return true;
    const Strings header = read_csv_header(path, {"id"});
    return !input_file.empty() && !header.empty() && header == read_csv_header(input_file, {"id"});
  });
}

OutputSpec describe_optional_table_output(const fs::path& file, TableKind kind) {
  OutputSpec output = describe_table_output(file, kind);
  output.policy = OutputPolicy::replace_all_owned;
  return output;
}

OutputSpec describe_json_output(const fs::path& file, const std::string& description, const std::string& key) {
  return describe_file_output(file, description, create_json_key_predicate(key));
}

OutputSpec describe_embeddings_output(const fs::path& file) {
  return describe_file_output(file, "an embeddings file from cxrsev",
                              [](const fs::path& path) { return !read_embeddings_source(path).empty(); });
}

OutputSpec describe_audit_output(const fs::path& directory) {
  const auto is_formats_table = [](const fs::path& file) {
    return read_csv_header(file, {"id"}) == Strings{"id", "format"};
  };
  return describe_directory_output(directory, "part of an audit",
                                   {{"audit.json", create_json_key_predicate("shortcuts")},
                                    {"duplicates.csv", create_csv_column_predicate("other_split")},
                                    {"formats.csv", is_formats_table}});
}

OutputSpec describe_cross_inference_output(const fs::path& directory) {
  const auto is_branch_table = [](const fs::path& file) {
    return read_table_kind(file) == TableKind::branch_probabilities;
  };
  return describe_directory_output(
      directory, "an output of cross-infer",
      {{"probabilities.csv", is_branch_table}, {"responses.csv", create_csv_column_predicate("share_above_half")}});
}

OutputSpec describe_explanation_output(const fs::path& directory) {
  return {.path = directory,
          .description = "an output of explain",
          .is_directory = true,
          .policy = OutputPolicy::replace_all_owned,
          .file_names = {ExplanationDirectory().get_table_file(), ExplanationDirectory().get_summary_file()},
          .list_owned_files = list_explanation_files};
}

OutputSpec describe_report_output(const fs::path& directory) {
  return {.path = directory,
          .description = "part of a report from cxrsev",
          .is_directory = true,
          .policy = OutputPolicy::replace_all_owned,
          .file_names = {"report.json", "index.html"},
          .list_owned_files = list_report_files};
}

OutputSpec describe_export_output(const fs::path& directory) {
  return {.path = directory,
          .description = "part of an export",
          .is_directory = true,
          .file_names = {"manifest.csv"},
          .list_owned_files = list_export_files};
}

OutputSpec describe_inspection_output(const fs::path& directory) {
  return {.path = directory,
          .description = "an unmodified image from inspect",
          .is_directory = true,
          .list_owned_files = list_inspection_files};
}

OutputSpec describe_training_images_output(const fs::path& directory) {
  return {.path = directory, .description = "identical to the new output", .is_directory = true};
}

OutputSpec describe_run_output(const fs::path& directory) {
  // The model card is written first, so it also identifies a run that was killed at startup.
  return describe_resumable_output(directory, "a run directory", run_layout.file_names, [](const fs::path& path) {
    return create_json_key_predicate("labels_left_out")(RunDirectory{path}.model_card_file());
  });
}

OutputSpec describe_sweep_output(const fs::path& directory) {
  return describe_resumable_output(directory, "a sweep directory", sweep_layout.file_names, [](const fs::path& path) {
    return fs::exists(path / sweep_layout.marker_names.front());
  });
}

OutputSpec describe_ensemble_output(const fs::path& directory) {
  return describe_resumable_output(
      directory, "an ensemble directory", ensemble_layout.file_names, [](const fs::path& path) {
        return fs::exists(EnsembleDirectory{path}.get_member(0).path) && !RunDirectory{path}.is_started();
      });
}

OutputSpec describe_study_output(const fs::path& directory) {
  return {.path = directory, .is_directory = true, .policy = OutputPolicy::resume};
}

OutputSpec describe_demo_output(const fs::path& directory) {
  return describe_resumable_output(directory, "a demo directory", {"manifest.csv"},
                                   [](const fs::path& path) { return fs::exists(path / "synthetic-data"); });
}

}  // namespace cxrsev
