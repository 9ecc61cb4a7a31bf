// Fuzzes the table, config and safetensors readers. The safetensors reader requires LibTorch.
#include <nlohmann/json.hpp>

#include "cxrsev/formats/config/config.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/predictions.hpp"
#include "cxrsev/models/weights/safetensors.hpp"
#include "harness.hpp"

namespace cxrsev {
namespace {

void fuzz_table(std::string_view bytes) {
  const Table table = normalize_image_table(parse_csv(bytes, "table", {"id"}));
  format_csv(select_split(table, "").table);
  read_probabilities(table, list_probability_classes(table));
}

void fuzz_config(std::string_view bytes) {
  Config config;
  apply_config(config, parse_json(bytes, "config"), "/configs", "config");
  format_json(config_to_json(config, "/"));
}

void fuzz_safetensors(std::string_view bytes) { read_safetensors(MemoryFile(bytes).get_path()); }

const ReaderRegistration table_registration("table", {.read_input = fuzz_table});
const ReaderRegistration config_registration("config", {.read_input = fuzz_config});
const ReaderRegistration safetensors_registration("safetensors", {.read_input = fuzz_safetensors});

}  // namespace
}  // namespace cxrsev
