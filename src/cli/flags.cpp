#include "flags.hpp"

#include <CLI/CLI.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/version.hpp"

namespace cxrsev {

Flag& Flag::set_required() {
  option_->required();
  return *this;
}

Flag& Flag::set_choices(const Strings& values) {
  option_->type_name("CHOICE")->check(CLI::IsMember(values));
  return *this;
}

Flag& Flag::set_range(int min_value, int max_value) {
  option_->check(CLI::Range(min_value, max_value).description(""));
  return *this;
}

Flag& Flag::set_value_count(int count) {
  option_->expected(count)->allow_extra_args(false);
  return *this;
}

Flag& Flag::set_placeholder(const std::string& placeholder) {
  option_->type_name(placeholder);
  return *this;
}

Flag FlagSet::add(const std::string& name, bool& value, const std::string& help) {
  return Flag(app_->add_flag(name, value, help));
}

Flag FlagSet::add(const std::string& name, int& value, const std::string& help) {
  return Flag(app_->add_option(name, value, help)->default_str(value == 0 ? "" : std::to_string(value)));
}

Flag FlagSet::add(const std::string& name, uint64_t& value, const std::string& help) {
  return Flag(app_->add_option(name, value, help)->capture_default_str());
}

Flag FlagSet::add(const std::string& name, double& value, const std::string& help) {
  return Flag(app_->add_option(name, value, help)->capture_default_str());
}

Flag FlagSet::add(const std::string& name, std::optional<int>& value, const std::string& help) {
  return Flag(app_->add_option(name, value, help));
}

Flag FlagSet::add(const std::string& name, std::optional<double>& value, const std::string& help) {
  return Flag(app_->add_option(name, value, help));
}

Flag FlagSet::add(const std::string& name, std::string& value, const std::string& help) {
  return Flag(app_->add_option(name, value, help)->capture_default_str());
}

Flag FlagSet::add(const std::string& name, fs::path& value, const std::string& help) {
  return add_path(name, value, help, input_paths_);
}

Flag FlagSet::add_output_path(const std::string& name, fs::path& value, const std::string& help) {
  return add_path(name, value, help, nullptr);
}

Flag FlagSet::add_path(const std::string& name, fs::path& value, const std::string& help, Paths* recorded_paths) {
  const auto store_value = [&value, name, recorded_paths](const std::string& text) {
    // An empty path usually comes from an unset shell variable, and must not be treated as an omitted flag.
    if (text.empty()) throw InputError("{} is empty", name);
    value = text;
    if (recorded_paths != nullptr) recorded_paths->push_back(value);
  };
  return Flag(app_->add_option_function<std::string>(name, store_value, help)->type_name("PATH"));
}

Flag FlagSet::add_config_path(const std::string& name, fs::path& value, const std::string& help) {
  const Flag flag = add(name, value, help);
  app_->get_option(name)->transform(
      [](const std::string& text) { return resolve_local_or_installed_config(text).string(); });
  return flag;
}

Flag FlagSet::add(const std::string& name, Paths& values, const std::string& help) {
  const auto store_value = [&values, input_paths = input_paths_](const Strings& texts) {
    values.assign(texts.begin(), texts.end());
    input_paths->insert(input_paths->end(), texts.begin(), texts.end());
  };
  return Flag(app_->add_option_function<Strings>(name, store_value, help)->type_name("PATH"));
}

Flag FlagSet::add(const std::string& name, Strings& values, const std::string& help) {
  return Flag(app_->add_option(name, values, help)->allow_extra_args(false));
}

Flag FlagSet::add_number_list(const std::string& name, size_t count, const std::string& help,
                              const std::function<void(size_t, double)>& store_value) {
  const auto parse_numbers = [=](const std::string& text) {
    const Strings parts = split_text(text, ',');
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto number = parse_number(trim(parts[i]));
      if (!number || parts.size() != count) {
        throw InputError("{} expects {} comma-separated numbers, but got '{}'", name, count, text);
      }
      store_value(i, *number);
    }
  };
  return Flag(app_->add_option_function<std::string>(name, parse_numbers, help));
}

}  // namespace cxrsev
