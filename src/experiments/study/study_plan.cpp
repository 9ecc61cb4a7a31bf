#include "cxrsev/experiments/study/study_plan.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

constexpr size_t max_study_step_count = 10'000;
constexpr size_t max_argument_bytes = 100'000;

std::string substitute_variables(std::string_view text, const StudyVariables& variables) {
  std::string result;
  for (size_t start = text.find("${"); start != std::string_view::npos; start = text.find("${")) {
    const size_t end = text.find('}', start);
    if (end == std::string_view::npos) throw InputError("'{}' lacks a closing brace", text);
    const std::string name(text.substr(start + 2, end - start - 2));
    if (!variables.contains(name)) {
      throw InputError("{}", name == "data" ? "this study needs --data DIR" : "undefined variable '" + name + "'");
    }
    result.append(text.substr(0, start)).append(variables.at(name));
    if (result.size() > max_argument_bytes)
      throw InputError("an expanded value exceeds the limit of {} bytes", max_argument_bytes);
    text.remove_prefix(end + 1);
  }
  return result.append(text);
}

void declare_variables(const Json& declarations, const Strings& overrides, StudyVariables& variables) {
  if (!declarations.is_object()) throw InputError("'variables' must be an object of names and values");
  Strings names;
  for (const auto& item : declarations.items()) names.push_back(item.key());
  StudyVariables override_values;
  for (const std::string& assignment : overrides) {
    const size_t separator_index = assignment.find('=');
    const std::string name = assignment.substr(0, separator_index);
    if (separator_index == std::string::npos || !contains(names, name)) {
      throw InputError("--set takes NAME=VALUE for one of the variables ({}), not '{}'", join(names), assignment);
    }
    override_values[name] = assignment.substr(separator_index + 1);
  }
  for (const auto& [name, value] : declarations.items()) {
    if (variables.contains(name)) throw InputError("the variable '{}' is built in and cannot be declared", name);
    std::string text = override_values.contains(name) ? override_values[name]
                                                      : substitute_variables(format_json_unquoted(value), variables);
    variables[name] = std::move(text);
  }
}

// Returns the loop variables of each iteration. `loops` is an object, which expands to the Cartesian product of its
// lists, or an array of such objects.
std::vector<StudyVariables> expand_loop_variables(const Json& loops) {
  std::vector<StudyVariables> iterations;
  for (const Json& loop : loops.is_array() ? loops : Json::array({loops})) {
    if (!loop.is_object()) throw InputError(R"('for' must be {{"NAME": [VALUE, ...]}}, or a list of such objects)");
    std::vector<StudyVariables> product(1);
    for (const auto& [name, values] : loop.items()) {
      if (iterations.size() + product.size() * values.size() > max_study_step_count)
        throw InputError("the study exceeds the limit of {} steps", max_study_step_count);
      std::vector<StudyVariables> extended_product;
      for (const StudyVariables& prefix : product) {
        for (const Json& value : values) extended_product.emplace_back(prefix)[name] = format_json_unquoted(value);
      }
      product = std::move(extended_product);
    }
    iterations.insert(iterations.end(), product.begin(), product.end());
  }
  return iterations;
}

StudyStep expand_step(const Json& definition, const StudyVariables& variables) {
  StudyStep step{.name = substitute_variables(format_json_unquoted(definition["name"]), variables),
                 .arguments = {},
                 .error_hint = format_json_unquoted(definition.value("hint", Json(""))),
                 .show_result = definition.value("show", Json()) == true};
  // The name is used as a file name.
  if (step.name.empty() || step.name.size() > 100 || step.name.starts_with('.') ||
      to_lower(step.name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != std::string::npos) {
    throw InputError(
        "invalid step name '{}': expected 1 to 100 letters, digits, '.', '_' or '-', not starting with '.'", step.name);
  }
  for (const Json& item : definition["run"]) {
    const std::string text = format_json_unquoted(item);
    std::string argument = substitute_variables(text, variables);
    // An argument such as --flag=${name} is omitted if the variable is empty.
    const bool is_unset_flag =
        text.starts_with("--") && text.ends_with('}') && argument.find('=') == argument.size() - 1;
    if (!is_unset_flag) step.arguments.push_back(std::move(argument));
  }
  return step;
}

// Evaluates the step's `if`, `unless`, `if_exists` and `unless_exists`.
bool is_step_enabled(const Json& step, const StudyVariables& variables) {
  const auto expand_key = [&](const char* key) {
    return substitute_variables(format_json_unquoted(step[key]), variables);
  };
  std::error_code ignored_error;
  return (!step.contains("if") || !expand_key("if").empty()) &&
         (!step.contains("unless") || expand_key("unless").empty()) &&
         (!step.contains("if_exists") || fs::exists(expand_key("if_exists"), ignored_error)) &&
         (!step.contains("unless_exists") || !fs::exists(expand_key("unless_exists"), ignored_error));
}

std::vector<StudyStep> expand_steps(const Json& definitions, const StudyVariables& variables) {
  if (!definitions.is_array() || definitions.empty()) throw InputError("'steps' must be a list of steps");
  std::vector<StudyStep> steps;
  std::set<std::string> names;
  for (const Json& definition : definitions) {
    check_json_keys(definition, {"name", "run", "for", "if", "unless", "if_exists", "unless_exists", "hint", "show"},
                    "a step");
    if (!definition.contains("name") || !definition.contains("run") || !definition["run"].is_array() ||
        definition["run"].empty()) {
      throw InputError("each step needs a 'name', and a 'run' that lists a command and its arguments");
    }
    for (StudyVariables& iteration : expand_loop_variables(definition.value("for", Json::object()))) {
      for (auto& [name, value] : iteration) value = substitute_variables(value, variables);
      iteration.insert(variables.begin(), variables.end());
      if (!is_step_enabled(definition, iteration)) continue;
      const StudyStep& step = steps.emplace_back(expand_step(definition, iteration));
      if (!names.insert(step.name).second) throw InputError("two steps are named '{}'", step.name);
      if (steps.size() > max_study_step_count)
        throw InputError("the study exceeds the limit of {} steps", max_study_step_count);
    }
  }
  if (steps.empty()) throw InputError("all steps are disabled by their conditions");
  return steps;
}

}  // namespace

std::vector<StudyStep> plan_study(const Json& study, StudyVariables variables, const Strings& overrides,
                                  const std::string& source_name) {
  check_json_keys(study, {"variables", "steps"}, source_name);
  try {
    declare_variables(study.value("variables", Json::object()), overrides, variables);
    return expand_steps(study.value("steps", Json()), variables);
  } catch (const InputError& error) {
    throw InputError("{}: {}", source_name, error.what());
  }
}

}  // namespace cxrsev
