// Maps the labels in a table to the classes of a model.
#pragma once

#include <map>
#include <string>

#include "cxrsev/formats/config/config.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Maps each label to its class name, or to an empty string to exclude the label's rows.
using LabelMap = std::map<std::string, std::string>;

LabelMap create_label_map(const std::vector<ClassDefinition>& classes, const Strings& excluded_labels);

// Parses the LABEL=CLASS values of --map.
LabelMap parse_label_mappings(const Strings& assignments);

// Returns the rows that map to a class, with `label` set to that class. Throws an InputError for an unmapped label.
Table apply_label_map(const Table& table, const LabelMap& label_map);

}  // namespace cxrsev
