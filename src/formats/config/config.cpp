#include "cxrsev/formats/config/config.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "config_options.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/version.hpp"

namespace cxrsev {
namespace {

constexpr size_t max_extended_file_count = 64;
const Strings config_section_names{"data", "augment", "model", "train", "sweep"};

// `extending_files` holds the files that extend `file`, for cycle detection. `file_count` counts all files read.
// NOLINTNEXTLINE(misc-no-recursion)
void apply_config_file(Config& config, const fs::path& file, Paths extending_files, size_t& file_count) {
  if (std::ranges::count(extending_files, resolve_path(file)) > 0) throw InputError("{} extends itself", file.string());
  if (++file_count > max_extended_file_count)
    throw InputError("{}: 'extends' exceeds the limit of {} config files", file.string(), max_extended_file_count);
  extending_files.push_back(resolve_path(file));

  Json document = read_json(file);
  if (document.contains("extends")) {
    // Iterating over a JSON scalar yields that scalar, so a single file name needs no list.
    for (const Json& base_file : document["extends"]) {
      if (!base_file.is_string())
        throw InputError("{}: extends must be a file name or a list of file names, not {:.200}", file.string(),
                         format_json(base_file));
      const fs::path sibling_file = file.parent_path() / format_json_unquoted(base_file);
      const fs::path installed_file = resolve_local_or_installed_config(format_json_unquoted(base_file));
      apply_config_file(config,
                        installed_file.is_absolute() && !file_exists(sibling_file) ? installed_file : sibling_file,
                        extending_files, file_count);
    }
    document.erase("extends");
  }
  apply_config(config, document, resolve_parent_directory(file), file.string());
}

void apply_config_override(Config& config, const std::string& assignment) {
  const size_t separator_index = assignment.find('=');
  if (separator_index == std::string::npos) throw InputError("--set takes KEY=VALUE, not '{}'", assignment);
  const std::string key = assignment.substr(0, separator_index);
  const std::string value_text = assignment.substr(separator_index + 1);
  const bool is_json = value_text.starts_with('{') || value_text.starts_with('[') || value_text.starts_with('"');
  set_config_option(config, key, is_json ? parse_json(value_text, "--set " + key) : Json(value_text), resolve_path("."),
                    "--set");
  std::erase_if(config.sweep.grid, [&](const GridAxis& axis) { return axis.key == key; });
}

void require_config_key(const Config& config, bool is_set, const std::string& key, const fs::path& file) {
  if (is_set || std::ranges::count(config.sweep.grid, key, &GridAxis::key) > 0) return;
  throw InputError("{}: {} is required; add it to the config file or pass --set {}=...", file.string(), key, key);
}

}  // namespace

Strings get_class_names(const std::vector<ClassDefinition>& classes) {
  Strings names;
  for (const ClassDefinition& definition : classes) names.push_back(definition.name);
  return names;
}

void set_config_option(Config& config, const std::string& key, const Json& value, const fs::path& base_directory,
                       const std::string& source) {
  Strings keys;
  for (const ConfigOption& option : bind_config_options(config)) {
    if (option.key == key) {
      if (option.set(value, base_directory)) return;
      throw InputError("{}: {} must be {}, not {:.200}", source, key, option.expected_format, format_json(value));
    }
    keys.push_back(option.key);
  }
  const std::string suggestion = format_suggestion(key, keys);
  throw InputError("{}: unknown key '{}'{}", source, key,
                   suggestion.empty() ? "; cxrsev train --help lists the keys" : suggestion);
}

void apply_config(Config& config, const Json& document, const fs::path& base_directory, const std::string& source) {
  Strings allowed_keys = config_section_names;
  allowed_keys.emplace_back("extends");
  check_json_keys(document, allowed_keys, source);
  for (const auto& [section, keys] : document.items()) {
    if (!keys.is_object()) throw InputError("{}: '{}' must be an object of keys and values", source, section);
    for (const auto& [key, value] : keys.items()) {
      set_config_option(config, fmt::format("{}.{}", section, key), value, base_directory, source);
    }
  }
}

Config load_config(const fs::path& file, const Strings& overrides) {
  Config config;
  size_t file_count = 0;
  apply_config_file(config, file, {}, file_count);
  for (const std::string& assignment : overrides) apply_config_override(config, assignment);
  require_config_key(config, !config.data.manifest.empty(), "data.manifest", file);
  require_config_key(config, !config.model.name.empty(), "model.name", file);
  return config;
}

Json config_to_json(const Config& config, const fs::path& base_directory) {
  Config mutable_config = config;
  const fs::path resolved_directory = resolve_path(base_directory);
  Json document;
  for (const ConfigOption& option : bind_config_options(mutable_config)) {
    const Strings parts = split_text(option.key, '.');
    document[parts[0]][parts[1]] = option.get(resolved_directory);
  }
  if (config.sweep.grid.empty()) document.erase("sweep");
  return document;
}

Strings list_config_differences(const Json& old_config, const Json& new_config) {
  Strings differences;
  for (const auto& [section, keys] : new_config.items()) {
    for (const auto& [key, value] : keys.items()) {
      const Json old_value = old_config.value(Json::json_pointer() / section / key, Json());
      if (old_value == value) continue;
      differences.push_back(fmt::format("{}.{}: {}, now {}", section, key, format_json(old_value), format_json(value)));
    }
  }
  return differences;
}

std::vector<ConfigKey> list_config_keys() {
  Config defaults;
  std::vector<ConfigKey> keys;
  for (const ConfigOption& option : bind_config_options(defaults)) {
    const std::string value = format_json_unquoted(option.get({}));
    keys.push_back({option.key, contains({"{}", "[]", "."}, value) ? "" : value, option.expected_format, option.help});
  }
  return keys;
}

}  // namespace cxrsev
