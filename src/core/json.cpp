#include "cxrsev/core/json.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

constexpr size_t max_json_depth = 32;
// An ordered object finds a key by linear search, so building one is quadratic.
constexpr size_t max_json_key_count = 30'000;
constexpr uint64_t max_json_bytes = 64 * megabyte;

// Validates a document without building it, so that input over the limits is rejected before memory is allocated.
class JsonSaxValidator final : public nlohmann::json_sax<Json> {
 public:
  explicit JsonSaxValidator(std::string source) : source_(std::move(source)) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return push_scope(); }
  bool start_array(size_t /*size*/) override { return push_scope(); }
  bool end_object() override { return pop_scope(); }
  bool end_array() override { return pop_scope(); }

  bool key(string_t& name) override {
    if (!keys_by_depth_.back().insert(name).second) throw InputError("{}: duplicate key '{}'", source_, name);
    if (keys_by_depth_.back().size() > max_json_key_count)
      throw InputError("{}: a JSON object exceeds the limit of {} keys", source_, max_json_key_count);
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view reason = error.what();
    throw InputError("{} is not valid UTF-8 JSON: {}", source_, reason.substr(reason.find("] ") + 2, 300));
  }

 private:
  bool push_scope() {
    if (keys_by_depth_.size() == max_json_depth)
      throw InputError("{}: the JSON is nested more than {} levels deep", source_, max_json_depth);
    keys_by_depth_.emplace_back();
    return true;
  }

  bool pop_scope() {
    keys_by_depth_.pop_back();
    return true;
  }

  std::string source_;
  std::vector<std::set<std::string>> keys_by_depth_;
};

}  // namespace

Json parse_json(std::string_view text, const std::string& source) {
  JsonSaxValidator validator(source);
  Json::sax_parse(text, &validator, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  return Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
}

Json read_json(const fs::path& path) { return parse_json(read_file(path, max_json_bytes), path.string()); }

void write_json(const fs::path& path, const Json& value) { write_file(path, format_json(value, 2) + '\n'); }

std::string format_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string format_json_unquoted(const Json& value) {
  return value.is_string() ? value.get<std::string>() : format_json(value);
}

void check_json_keys(const Json& value, const Strings& allowed_keys, const std::string& source) {
  if (!value.is_object()) throw InputError("{} must be a JSON object with keys among: {}", source, join(allowed_keys));
  for (const auto& item : value.items()) {
    if (!contains(allowed_keys, item.key())) {
      throw InputError("{}: unknown key '{}'{}", source, item.key(), format_suggestion(item.key(), allowed_keys));
    }
  }
}

}  // namespace cxrsev
