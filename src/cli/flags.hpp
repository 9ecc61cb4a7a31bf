// Binds a command's flags to its options. It keeps CLI11, which is slow to compile, out of the commands' files.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/text.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace cxrsev {

class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}
  Flag& set_required();
  Flag& set_choices(const Strings& values);
  Flag& set_range(int min_value, int max_value);
  Flag& set_value_count(int count);
  Flag& set_placeholder(const std::string& placeholder);

 private:
  CLI::Option* option_;
};

// Declares flags, and binds each to a variable that parsing then sets. A name without dashes is a positional argument.
// The help shows the initial value of a number or string as its default.
class FlagSet {
 public:
  // Parsing appends the value of each path argument to `input_paths`, except those declared with add_output_path().
  FlagSet(CLI::App& app, Paths& input_paths) : app_(&app), input_paths_(&input_paths) {}

  Flag add(const std::string& name, bool& value, const std::string& help);
  Flag add(const std::string& name, int& value, const std::string& help);
  Flag add(const std::string& name, uint64_t& value, const std::string& help);
  Flag add(const std::string& name, double& value, const std::string& help);
  Flag add(const std::string& name, std::optional<int>& value, const std::string& help);
  Flag add(const std::string& name, std::optional<double>& value, const std::string& help);
  Flag add(const std::string& name, std::string& value, const std::string& help);
  Flag add(const std::string& name, fs::path& value, const std::string& help);
  Flag add(const std::string& name, Paths& values, const std::string& help);
  Flag add_output_path(const std::string& name, fs::path& value, const std::string& help);
  // Declares a path that is also looked up among the installed configs.
  Flag add_config_path(const std::string& name, fs::path& value, const std::string& help);
  // Declares a repeatable flag, which takes one value per occurrence.
  Flag add(const std::string& name, Strings& values, const std::string& help);

  // Declares a flag that takes `count` comma-separated numbers.
  template <size_t count>
  Flag add(const std::string& name, std::array<double, count>& values, const std::string& help) {
    return add_number_list(name, count, help, [&values](size_t i, double value) { values[i] = value; });
  }
  template <size_t count>
  Flag add(const std::string& name, std::optional<std::array<double, count>>& values, const std::string& help) {
    return add_number_list(name, count, help,
                           [&values](size_t i, double value) { (values ? *values : values.emplace())[i] = value; });
  }

 private:
  Flag add_number_list(const std::string& name, size_t count, const std::string& help,
                       const std::function<void(size_t, double)>& store_value);
  Flag add_path(const std::string& name, fs::path& value, const std::string& help, Paths* recorded_paths);

  CLI::App* app_;
  Paths* input_paths_;
};

}  // namespace cxrsev
