#include "cxrsev/stats/shortcuts.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/classification_metrics.hpp"

namespace cxrsev {
namespace {

std::vector<int> encode_class_indices(const Table& table, const Strings& classes) {
  const auto index_by_class = build_row_index(classes);
  std::vector<int> class_indices;
  for (const std::string& label : table.get_column(columns::label))
    class_indices.push_back(static_cast<int>(index_by_class.at(label)));
  return class_indices;
}

int find_argmax_index(const std::vector<double>& values) {
  return static_cast<int>(std::ranges::max_element(values) - values.begin());
}

// Replaces each label with `map_label(label)`, and drops the rows for which that is empty.
Table relabel_and_filter_rows(const Table& table, const std::function<std::string(const std::string&)>& map_label) {
  RowIndices rows;
  Strings labels;
  const Strings& cells = table.get_column(columns::label);
  for (size_t row = 0; row < cells.size(); ++row) {
    if (std::string label = cells[row].empty() ? "" : map_label(cells[row]); !label.empty()) {
      rows.push_back(row);
      labels.push_back(std::move(label));
    }
  }
  Table selection = table.select_rows(rows);
  selection.set_column(columns::label, std::move(labels));
  return selection;
}

}  // namespace

std::vector<Shortcut> find_shortcuts(const Table& train_table, const Table& evaluation_table,
                                     const BootstrapOptions& options) {
  const size_t evaluation_class_count = count_values(evaluation_table.get_column(columns::label)).size();
  if (evaluation_class_count < 2 || count_values(train_table.get_column(columns::label)).size() < 2) return {};
  Strings labels = train_table.get_column(columns::label);
  std::ranges::copy(evaluation_table.get_column(columns::label), std::back_inserter(labels));
  const Strings classes = list_distinct_labels(labels);
  const std::vector<int> train_targets = encode_class_indices(train_table, classes);
  std::vector<double> class_sizes(classes.size());
  for (const int target : train_targets) ++class_sizes[target];

  ClassifiedCases cases{.class_count = static_cast<int>(classes.size()),
                        .targets = encode_class_indices(evaluation_table, classes)};
  std::vector<Shortcut> shortcuts;
  const auto add_shortcut = [&](const std::string& attribute) {
    const auto metrics =
        compute_classification_metrics(cases, evaluation_table.get_column_or_blank(columns::patient), options).metrics;
    shortcuts.push_back({attribute, *find_estimate(metrics, "accuracy"), *find_estimate(metrics, "balanced_accuracy"),
                         1 / static_cast<double>(evaluation_class_count)});
  };
  cases.predicted.assign(evaluation_table.size(), find_argmax_index(class_sizes));
  add_shortcut("majority");

  for (const char* attribute : {columns::view, columns::sex, columns::age, "format"}) {
    if (!train_table.has_column(attribute) || !evaluation_table.has_column(attribute)) continue;
    std::map<std::string, std::vector<double>> class_fractions_by_value;
    const Strings values = read_categorical_column(train_table, attribute);
    for (size_t row = 0; row < values.size(); ++row) {
      class_fractions_by_value.try_emplace(values[row], classes.size()).first->second[train_targets[row]] +=
          1 / class_sizes[train_targets[row]];
    }
    if (class_fractions_by_value.size() < 2) continue;
    cases.predicted.clear();
    for (const std::string& value : read_categorical_column(evaluation_table, attribute)) {
      cases.predicted.push_back(
          find_argmax_index(class_fractions_by_value.contains(value) ? class_fractions_by_value[value] : class_sizes));
    }
    add_shortcut(attribute);
  }
  return shortcuts;
}

std::vector<TaskShortcuts> audit_shortcuts(const Table& manifest, const BootstrapOptions& options) {
  const Strings labels = list_distinct_labels(manifest.get_column_or_blank(columns::label));
  if (labels.size() < 2 || labels.size() > max_trained_class_count) return {};
  const std::vector<Split> splits = read_splits(manifest);
  RowIndices train_rows;
  RowIndices held_out_rows;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (splits[row] != Split::none) (splits[row] == Split::train ? train_rows : held_out_rows).push_back(row);
  }
  const bool is_split = !train_rows.empty() && !held_out_rows.empty();
  const Table train_table = is_split ? manifest.select_rows(train_rows) : manifest;
  const Table evaluation_table = is_split ? manifest.select_rows(held_out_rows) : manifest;

  std::vector<TaskShortcuts> tasks;
  const auto add_task = [&](const std::string& task, const std::function<std::string(const std::string&)>& map_label) {
    const Table rows = relabel_and_filter_rows(evaluation_table, map_label);
    tasks.push_back(
        {task, rows.size(), find_shortcuts(relabel_and_filter_rows(train_table, map_label), rows, options)});
  };
  add_task("all labels", std::identity());
  if (labels.size() > 2 && to_lower(labels[0]) == normal_label) {
    add_task("normal against the rest", [&](const std::string& label) { return label == labels[0] ? label : "rest"; });
    for (const std::string& abnormal_label : std::span(labels).subspan(1)) {
      add_task("normal against " + abnormal_label,
               [&](const std::string& label) { return label == labels[0] || label == abnormal_label ? label : ""; });
    }
  }
  return tasks;
}

}  // namespace cxrsev
