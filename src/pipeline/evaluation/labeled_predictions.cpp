#include "cxrsev/pipeline/evaluation/labeled_predictions.hpp"

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/label_map.hpp"
#include "cxrsev/pipeline/evaluation/held_out_predictions.hpp"

namespace cxrsev {
namespace {

constexpr size_t max_table_class_count = 1000;

// Returns `label_map` with the --map entries added or overriding it.
LabelMap merge_label_mappings(LabelMap label_map, const EvaluationDataOptions& options, const Strings& classes) {
  for (const auto& [label, name] : parse_label_mappings(options.label_mappings)) {
    if (!name.empty() && !contains(classes, name)) {
      throw InputError("--map {}={}: unknown class; the classes are {}", label, name, join(classes));
    }
    label_map[label] = name;
  }
  return label_map;
}

// Returns `name` as it is spelled in `labels`, because column names are case-insensitive.
std::string match_label_spelling(const Strings& labels, const std::string& name) {
  const auto match = std::ranges::find(labels, normalize_column_name(name), normalize_column_name);
  return match == labels.end() || contains(labels, name) ? name : *match;
}

// Returns the classes of the p_CLASS columns. If there is only one such column, the labels supply the second class. If
// there is none, every label and decision is a class.
Strings infer_table_classes(const Table& table, const LabelMap& label_map) {
  Strings names;
  for (const std::string& label : list_distinct_labels(table.get_column(columns::label))) {
    names.push_back(label_map.contains(label) ? label_map.at(label) : label);
  }
  if (names.size() > max_table_class_count)
    throw InputError("{} has {} distinct labels, expected at most {}", table.file(), names.size(),
                     max_table_class_count);
  Strings classes = list_probability_classes(table);
  for (std::string& name : classes) name = match_label_spelling(names, name);
  if (classes.size() > 1) return classes;
  if (classes.empty()) {
    if (!table.has_column(columns::decision)) {
      throw InputError("{} has neither p_CLASS columns nor a decision column{}", table.file(),
                       table.has_column("p1") ? "; cxrsev route computes decisions from p1, p2 and p3" : "");
    }
    if (table.has_column("severity_index")) return graded_labels;
    classes = list_distinct_labels(table.get_column(columns::decision));
    std::erase(classes, uncertain_label);
    if (classes.size() > 1 && std::ranges::find_first_of(classes, names) == classes.end()) {
      return classes;  // no label is a class, which apply_label_map() reports
    }
  }
  std::ranges::copy(classes, std::back_inserter(names));
  if (list_distinct_labels(names).size() == 1 && table.has_column("p_" + names.back())) names.push_back(normal_label);
  classes = list_distinct_labels(names);
  for (const std::string& name : classes) {
    const std::string& first_spelling = *std::ranges::find(classes, normalize_column_name(name), normalize_column_name);
    if (first_spelling != name)
      throw InputError("{} spells one class as both '{}' and '{}'", table.file(), first_spelling, name);
  }
  return classes;
}

Probabilities read_class_probabilities(const Table& table, const Strings& classes) {
  const Strings probability_classes = list_probability_classes(table);
  if (probability_classes.empty()) return {};
  if (probability_classes.size() == 1 && classes.size() == 2) {
    OptionalNumbers complement;
    for (const double p : read_probability_column(table, "p_" + probability_classes[0])) complement.emplace_back(1 - p);
    Table completed_table = table;
    completed_table.set_column("p_" + classes[table.has_column("p_" + classes[0]) ? 1 : 0], complement);
    return read_probabilities(completed_table, classes);
  }
  return read_probabilities(table, classes);
}

// Returns the index of each cell in `names`.
std::vector<int> encode_label_column(const Table& table, const char* column, const Strings& names) {
  const auto index_by_name = build_row_index(names);
  const Strings& cells = table.get_column(column);
  std::vector<int> indices;
  ValidationErrors errors;
  for (size_t row = 0; row < cells.size(); ++row) {
    if (const auto entry = index_by_name.find(cells[row]); entry != index_by_name.end()) {
      indices.push_back(static_cast<int>(entry->second));
    } else {
      errors.add("{}: the {} is '{}', not one of {}", table.format_location(row), column, cells[row],
                 join_truncated(names));
    }
  }
  errors.throw_if_any();
  return indices;
}

std::vector<int> resolve_ordinal_grades(const Strings& classes, const std::string& class_order) {
  Strings order;
  const auto covers_classes = [&] {
    return std::ranges::all_of(classes, [&](const std::string& name) { return contains(order, name); });
  };
  // Grades are indices into the full order, so that absent classes do not change the distances between the others.
  if (class_order.empty()) {
    order = graded_labels;
    if (!covers_classes() || classes.size() < 3) return {};
  } else {
    for (const std::string& name : split_text(class_order, ',')) order.emplace_back(trim(name));
    if (!covers_classes() || count_values(order).size() != order.size())
      throw InputError("--order must name each class once: got '{}', expected the classes {}", class_order,
                       join_truncated(classes));
  }
  std::vector<int> grades;
  for (const std::string& name : classes) grades.push_back(static_cast<int>(find_index(order, name).value_or(0)));
  return grades;
}

// Fills `predictions.cases` from `predictions.table`, whose labels must already be class names.
void encode_classified_cases(Predictions& predictions, const std::string& requested_positive_class,
                             const EvaluationDataOptions& options) {
  const Table& rows = predictions.table;
  const Strings& classes = predictions.classes;
  const std::string positive_class = resolve_positive_class(classes, requested_positive_class);
  if (classes.size() == 2 && positive_class.empty()) {
    throw InputError("neither {} is 'normal'; name the positive class with --positive", join(classes, " nor "));
  }
  Strings decisions = classes;
  decisions.push_back(uncertain_label);
  ClassifiedCases cases{.class_count = static_cast<int>(classes.size()),
                        .targets = encode_label_column(rows, columns::label, classes),
                        .probabilities = read_class_probabilities(rows, classes),
                        .positive_class = find_index(classes, positive_class),
                        .grades = resolve_ordinal_grades(classes, options.class_order)};
  cases.predicted = rows.has_column(columns::decision) ? encode_label_column(rows, columns::decision, decisions)
                                                       : cases.probabilities.argmax();
  predictions.cases = std::move(cases);
}

Strings list_model_labels(const ModelCard& card) {
  Strings labels;
  for (const auto& [label, name] : create_label_map(card.classes, card.excluded_labels)) labels.push_back(label);
  return labels;
}

LoadedPredictions load_classifier_predictions(const ModelArtifact& model, const EvaluationDataOptions& options,
                                              const Runtime& runtime) {
  require_classifier(model);
  const ModelCard& card = model.card;
  const Strings classes = get_class_names(card.classes);

  const LabelMap label_map =
      merge_label_mappings(create_label_map(card.classes, card.excluded_labels), options, classes);
  Strings known_labels = list_model_labels(card);
  const auto map_labels_to_classes = [&](const Table& rows) {
    std::ranges::copy(list_distinct_labels(rows.get_column(columns::label)), std::back_inserter(known_labels));
    if (options.require_mapped_labels) check_mapped_labels(options, known_labels);
    return apply_label_map(rows, label_map);
  };
  HeldOutPredictions held_out = selects_stored_validation(options.held_out) && options.label_mappings.empty()
                                    ? load_stored_validation(model, options.held_out.compare_manifest)
                                    : predict_held_out(model, options.held_out, map_labels_to_classes, runtime);
  LoadedPredictions result{{model.path.string(), held_out.split, std::move(held_out.rows), classes},
                           held_out.excluded_count,
                           held_out.skipped_count};
  result.warnings = collect_patient_warnings(result.predictions.table, {});
  result.known_labels = known_labels;
  result.manifest_changes = held_out.manifest_changes;
  encode_classified_cases(result.predictions,
                          options.positive_class.empty() ? card.positive_class : options.positive_class, options);
  return result;
}

}  // namespace

void check_mapped_labels(const EvaluationDataOptions& options, const Strings& known_labels) {
  for (const auto& [label, name] : parse_label_mappings(options.label_mappings)) {
    if (contains(known_labels, label)) continue;
    throw InputError("--map {}={}: there is no label '{}'; the labels are {}", label, name, label,
                     join_truncated(list_distinct_labels(known_labels)));
  }
}

LoadedPredictions load_table_predictions(const Table& table, const EvaluationDataOptions& options) {
  const SplitRows split_rows = select_split(table, options.held_out.split);
  LoadedPredictions result{
      {.name = table.file(),
       .classes = infer_table_classes(split_rows.table, parse_label_mappings(options.label_mappings))}};
  result.known_labels = list_distinct_labels(table.get_column(columns::label));
  if (options.require_mapped_labels) check_mapped_labels(options, result.known_labels);
  Predictions& predictions = result.predictions;
  LabelMap label_map;
  for (const std::string& name : predictions.classes) label_map[name] = name;
  predictions.table = select_held_out_rows(
      apply_label_map(split_rows.table, merge_label_mappings(label_map, options, predictions.classes)),
      options.held_out.exclude_training_overlap);
  predictions.split = get_split_name(predictions.table);
  result.excluded_count = split_rows.table.size() - predictions.table.size();

  const auto blank_split_count =
      predictions.split == "all" ? 0 : std::ranges::count(table.get_column_or_blank(columns::split), "");
  if (blank_split_count > 0)
    result.warnings.push_back(fmt::format("{} rows have a blank split, and are not evaluated", blank_split_count));
  std::ranges::copy(collect_patient_warnings(predictions.table, table), std::back_inserter(result.warnings));

  encode_classified_cases(predictions, options.positive_class, options);
  return result;
}

LoadedPredictions load_predictions(const PredictionSource& source, EvaluationDataOptions options,
                                   const Runtime& runtime) {
  const ModelArtifact* model = source.get_model();
  if (model == nullptr) {
    check_options_for_table(source.read_table(), options.held_out);
    // A validation table inside a model directory defaults to that model's positive class.
    if (options.positive_class.empty() && is_model_directory(resolve_parent_directory(source.path()))) {
      if (const auto source_model = source.find_source_model())
        options.positive_class = source_model->card.positive_class;
    }
  }
  LoadedPredictions result = model != nullptr ? load_classifier_predictions(*model, options, runtime)
                                              : load_table_predictions(source.read_table(), options);

  for (const std::string& warning : result.warnings) log_warning("{}: {}", source.path().string(), warning);
  return result;
}

}  // namespace cxrsev
