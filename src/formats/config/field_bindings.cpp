#include "field_bindings.hpp"

#include <set>

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {
namespace {

bool is_nonempty_json_string(const Json& value) {
  return value.is_string() && !value.get_ref<const std::string&>().empty();
}

// Does not resolve symbolic links: in the Hugging Face cache, related files are next to the link, not its target.
fs::path resolve_config_path(const fs::path& base_directory, const fs::path& path) {
  const fs::path resolved_path = (base_directory / path).lexically_normal();
  return resolved_path.has_filename() ? resolved_path : resolved_path.parent_path();
}

}  // namespace

ConfigFieldBinding bind_bool_field(bool& field) {
  const auto set = [&field](const Json& value, const fs::path&) {
    field = to_lower(format_json_unquoted(value)) == "true";
    return field || to_lower(format_json_unquoted(value)) == "false";
  };
  return {"true or false", set, create_field_getter(field)};
}

ConfigFieldBinding bind_bool_field(std::optional<bool>& field) {
  const auto set = [&field](const Json& value, const fs::path& base_directory) {
    field.reset();
    return to_lower(format_json_unquoted(value)) == "auto" ||
           bind_bool_field(field.emplace()).set(value, base_directory);
  };
  return {"auto, true or false", set, [&field](const fs::path&) { return field ? Json(*field) : Json("auto"); }};
}

ConfigFieldBinding bind_string_field(std::string& field) {
  const auto set = [&field](const Json& value, const fs::path&) {
    field = format_json_unquoted(value);
    return value.is_string() || value.is_number();
  };
  return {"text", set, create_field_getter(field)};
}

ConfigFieldBinding bind_task_defined_field(std::string& field, const Strings& documented_names) {
  const auto set = [&field](const Json& value, const fs::path&) {
    field = to_lower(format_json_unquoted(value));
    return is_nonempty_json_string(value);
  };
  return {"one of " + join(documented_names), set, create_field_getter(field)};
}

ConfigFieldBinding bind_path_field(fs::path& field) {
  const auto set = [&field](const Json& value, const fs::path& base_directory) {
    field = resolve_config_path(base_directory, format_json_unquoted(value));
    return is_nonempty_json_string(value);
  };
  return {"a path", set,
          [&field](const fs::path& base_directory) { return Json(field.lexically_relative(base_directory).string()); }};
}

ConfigFieldBinding bind_optional_path_field(fs::path& field) {
  ConfigFieldBinding binding = bind_path_field(field);
  binding.set = [&field, set_required_path = binding.set](const Json& value, const fs::path& base_directory) {
    field.clear();
    return format_json_unquoted(value).empty() || set_required_path(value, base_directory);
  };
  return binding;
}

// Target names are prefixes of derived column names, which must be unique and distinct from the standard columns.
ConfigFieldBinding bind_targets_field(Strings& field) {
  const auto set = [&field](const Json& value, const fs::path&) {
    field.clear();
    std::set<std::string> used_column_names{columns::id,      columns::path, columns::mask, columns::split,
                                            columns::patient, columns::hash, columns::label};
    for (const Json& name : value) {
      if (!is_nonempty_json_string(name)) return false;
      for (const char* suffix : {"", "_pred", "_aleatoric", "_epistemic", "_low", "_high"}) {
        if (!used_column_names.insert(normalize_column_name(format_json_unquoted(name) + suffix)).second) return false;
      }
      field.push_back(name);
    }
    return !value.is_object();
  };
  return {R"(distinct numeric columns, as ["COLUMN", ...])", set, create_field_getter(field)};
}

ConfigFieldBinding bind_weights_field(WeightsSource& field) {
  using Kind = WeightsSource::Kind;
  const auto set = [&field](const Json& value, const fs::path& base_directory) {
    const std::string text = format_json_unquoted(value);
    if (text == "default" || text == "none") {
      field = {.kind = text == "none" ? Kind::none : Kind::zoo_default, .location = ""};
    } else if (text.starts_with("hf:")) {
      field = {.kind = Kind::hub, .location = text.substr(3)};
    } else {
      field = {.kind = Kind::path, .location = resolve_config_path(base_directory, text).string()};
    }
    return is_nonempty_json_string(value);
  };
  const auto get = [&field](const fs::path& base_directory) -> Json {
    if (field.kind == Kind::hub) return "hf:" + field.location;
    if (field.kind == Kind::path) return fs::path(field.location).lexically_relative(base_directory).string();
    return field.kind == Kind::none ? "none" : "default";
  };
  return {"default, none, hf:OWNER/NAME or a path", set, get};
}

ConfigFieldBinding bind_classes_field(std::vector<ClassDefinition>& field) {
  const auto set = [&field](const Json& value, const fs::path&) {
    if (!value.is_object() || value.size() == 1) return false;
    field.clear();
    std::set<std::string> class_names;
    std::set<std::string> used_labels;
    for (const auto& [name, labels] : value.items()) {
      if (name.empty() || trim(name) != name || labels.empty() ||
          !class_names.insert(normalize_column_name(name)).second)
        return false;
      field.push_back({.name = name, .labels = {}});
      // Iterating over a JSON scalar yields that scalar, so a single label needs no list.
      for (const Json& label : labels) {
        if (label.is_structured() || !used_labels.insert(format_json_unquoted(label)).second) return false;
        field.back().labels.push_back(format_json_unquoted(label));
      }
    }
    return true;
  };
  const auto get = [&field](const fs::path&) {
    Json value = Json::object();
    for (const ClassDefinition& definition : field) value[definition.name] = definition.labels;
    return value;
  };
  return {R"(two or more classes that share no label, as {"CLASS": ["LABEL", ...], ...})", set, get};
}

ConfigFieldBinding bind_grid_field(std::vector<GridAxis>& field) {
  const auto set = [&field](const Json& value, const fs::path& base_directory) {
    if (!value.is_object()) return false;
    field.clear();
    for (const auto& [key, values] : value.items()) {
      if (!values.is_array() || values.empty()) return false;
      field.push_back({.key = key, .values = {}, .base_directory = base_directory});
      for (const Json& item : values) field.back().values.push_back(format_json(item));
    }
    return true;
  };
  const auto get = [&field](const fs::path&) {
    Json value = Json::object();
    for (const GridAxis& axis : field) value[axis.key] = Json::parse("[" + join(axis.values) + "]");
    return value;
  };
  return {R"(lists of values, as {"KEY": [VALUE, ...], ...})", set, get};
}

}  // namespace cxrsev
