// Reads and writes the columns that identify the model and the manifest from which a result was computed.
#pragma once

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

constexpr const char* model_id_column = "model_id";
constexpr const char* manifest_hash_column = "manifest_hash";
// LeakageChecker writes this column.
constexpr const char* training_overlap_column = "training_overlap";

// Returns "m-" and 16 hexadecimal digits. The prefix keeps a spreadsheet from reading the id as a number.
std::string format_model_id(const std::string& hex_digest);
// Returns the id of a model that consists of these parts, in this order, or an empty string if any part is empty.
std::string combine_model_ids(const Strings& parts);

// Returns the value of the `model_id` column, or combine_model_ids() of its distinct values, as for pooled folds.
// Returns an empty string unless every row has an id in the format of format_model_id().
std::string get_model_id(const Table& table);
// Returns each distinct model id in the table. After routing, a cell holds the three branches' ids, joined by '+'.
Strings list_model_ids(const Table& table);
// Does nothing if `model_id` is empty.
void set_model_id(Table& table, const std::string& model_id);

// Pairs the name of a file or directory, as shown in errors, with its model id.
struct ModelReference {
  std::string name;
  std::string model_id;  // empty if unknown
};

// Throws an InputError that ends with `requirement` if the ids differ. Logs a warning if either is unknown.
void check_same_model(const ModelReference& first, const ModelReference& second, std::string_view requirement);

// Returns "c-" and 16 hexadecimal digits. The hash is independent of row order, column order and image directories.
std::string hash_manifest(const Table& manifest);
// Returns the hash that the table's rows record, or an empty string if they have none or several.
std::string get_manifest_hash(const Table& table);
// Adds the `manifest_hash` column, which predictions tables inherit.
void record_manifest_hash(Table& manifest);

}  // namespace cxrsev
