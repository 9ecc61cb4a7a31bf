// Binds a config field of each type to the functions that parse, validate and serialize it.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <type_traits>

#include "config_options.hpp"

namespace cxrsev {

// Holds the functions that convert one field from and to JSON.
struct ConfigFieldBinding {
  std::string expected_format;
  decltype(ConfigOption::set) set;
  decltype(ConfigOption::get) get;
};

template <class T>
auto create_field_getter(const T& field) {
  return [&field](const fs::path&) { return Json(field); };
}

template <class T>
ConfigFieldBinding bind_number_field(T& field, double min_value, double max_value) {
  const auto set = [&field, min_value, max_value](const Json& value, const fs::path&) {
    const auto number = value.is_number() ? value.get<double>() : parse_number(format_json_unquoted(value));
    if (!number || *number < min_value || *number > max_value) return false;
    field = static_cast<T>(*number);
    return field == *number;
  };
  return {fmt::format("{} from {} to {}", std::is_integral_v<T> ? "an integer" : "a number", min_value, max_value), set,
          create_field_getter(field)};
}

// `names` are in the order of the enumerators.
template <class Enum>
ConfigFieldBinding bind_enum_field(Enum& field, const Strings& names) {
  const auto set = [&field, names](const Json& value, const fs::path&) {
    const auto index = find_index(names, to_lower(format_json_unquoted(value)));
    if (index) field = static_cast<Enum>(*index);
    return index.has_value();
  };
  return {"one of " + join(names), set,
          [&field, names](const fs::path&) { return Json(names[static_cast<size_t>(field)]); }};
}

ConfigFieldBinding bind_bool_field(bool& field);
ConfigFieldBinding bind_bool_field(std::optional<bool>& field);
ConfigFieldBinding bind_string_field(std::string& field);
// Accepts any name and lowercases it; resolve_config() validates it. `documented_names` appear only in the help text.
ConfigFieldBinding bind_task_defined_field(std::string& field, const Strings& documented_names);
ConfigFieldBinding bind_path_field(fs::path& field);
ConfigFieldBinding bind_optional_path_field(fs::path& field);
ConfigFieldBinding bind_targets_field(Strings& field);
ConfigFieldBinding bind_weights_field(WeightsSource& field);
ConfigFieldBinding bind_classes_field(std::vector<ClassDefinition>& field);
ConfigFieldBinding bind_grid_field(std::vector<GridAxis>& field);

}  // namespace cxrsev
