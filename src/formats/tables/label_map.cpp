#include "cxrsev/formats/tables/label_map.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

LabelMap create_label_map(const std::vector<ClassDefinition>& classes, const Strings& excluded_labels) {
  LabelMap label_map;
  for (const std::string& label : excluded_labels) label_map[label] = "";
  for (const ClassDefinition& definition : classes) {
    for (const std::string& label : definition.labels) label_map[label] = definition.name;
  }
  for (const ClassDefinition& definition : classes) label_map.try_emplace(definition.name, definition.name);
  return label_map;
}

LabelMap parse_label_mappings(const Strings& assignments) {
  LabelMap label_map;
  for (const std::string& assignment : assignments) {
    const size_t separator_index = assignment.rfind('=');
    if (separator_index == std::string::npos) throw InputError("--map takes LABEL=CLASS, not '{}'", assignment);
    const std::string class_name = assignment.substr(separator_index + 1);
    const auto& [label, existing_class] =
        *label_map.try_emplace(assignment.substr(0, separator_index), class_name).first;
    if (existing_class != class_name)
      throw InputError("--map assigns '{}' to two classes: '{}' and '{}'", label, existing_class, class_name);
  }
  return label_map;
}

Table apply_label_map(const Table& table, const LabelMap& label_map) {
  const Strings& cells = table.get_column(columns::label);
  Strings classes;
  Strings unknown_labels;
  Strings unlabeled_ids;
  RowIndices selected_rows;
  for (size_t row = 0; row < cells.size(); ++row) {
    const auto entry = label_map.find(cells[row]);
    if (cells[row].empty()) {
      unlabeled_ids.push_back(table.get_column(columns::id)[row]);
    } else if (entry == label_map.end()) {
      unknown_labels.push_back(cells[row]);
    } else if (!entry->second.empty()) {
      selected_rows.push_back(row);
      classes.push_back(entry->second);
    }
  }
  if (!unknown_labels.empty()) {
    Strings class_names;
    for (const auto& [label, class_name] : label_map) class_names.push_back(class_name);
    throw InputError(
        "{} has labels that belong to none of the classes ({}): {}. Assign each to a class with --map "
        "LABEL=CLASS, or exclude it with --map LABEL=",
        table.file(), join_truncated(list_distinct_labels(class_names)),
        join_truncated(list_distinct_labels(unknown_labels)));
  }
  if (selected_rows.empty())
    throw InputError("{}: none of the selected rows has a label of the model's classes", table.file());
  if (!unlabeled_ids.empty()) log_warning("excluded rows whose label is blank: {}", join_truncated(unlabeled_ids));
  Table mapped_table = table.select_rows(selected_rows);
  mapped_table.set_column(columns::label, std::move(classes));
  return mapped_table;
}

}  // namespace cxrsev
