#include "cxrsev/core/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>

namespace cxrsev {
namespace {

size_t compute_edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t substitution_cost = diagonal + (character == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({substitution_cost, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string_view get_last_key_component(std::string_view key) { return key.substr(key.rfind('.') + 1); }

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty()) {
    if (is_space(text.front())) {
      text.remove_prefix(1);
    } else if (is_space(text.back())) {
      text.remove_suffix(1);
    } else if (text.starts_with(no_break_space)) {
      text.remove_prefix(no_break_space.size());
    } else if (text.ends_with(no_break_space)) {
      text.remove_suffix(no_break_space.size());
    } else {
      break;
    }
  }
  return text;
}

std::string to_lower(std::string_view text) {
  std::string lowercase_text(text);
  for (char& c : lowercase_text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lowercase_text;
}

Strings split_text(std::string_view text, char separator) {
  Strings parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.emplace_back(text);
  return parts;
}

std::string join(const Strings& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string join_truncated(const Strings& names) {
  constexpr size_t max_name_count = 8;
  if (names.size() <= max_name_count) return join(names);
  return fmt::format("{} and {} more", join({names.begin(), names.begin() + max_name_count}),
                     names.size() - max_name_count);
}

bool contains(const Strings& names, std::string_view name) { return find_index(names, name).has_value(); }

std::optional<size_t> find_index(const Strings& names, std::string_view name) {
  const auto match = std::ranges::find(names, name);
  if (match == names.end()) return std::nullopt;
  return match - names.begin();
}

bool is_hexadecimal(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::string format_number(double value) { return std::isnan(value) ? "" : fmt::format("{}", value); }

std::string format_suggestion(std::string_view name, const Strings& candidates) {
  const std::string lowercase_name = to_lower(name.substr(0, 100));
  const std::string* nearest_candidate = nullptr;
  size_t min_distance = std::max<size_t>(2, lowercase_name.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    // A correct key in the wrong section counts as an edit distance of 1.
    const size_t distance = get_last_key_component(candidate) == get_last_key_component(lowercase_name)
                                ? 1
                                : compute_edit_distance(lowercase_name, candidate);
    if (distance < min_distance) {
      min_distance = distance;
      nearest_candidate = &candidate;
    }
  }
  return nearest_candidate != nullptr ? fmt::format("; did you mean '{}'?", *nearest_candidate) : "";
}

std::optional<std::string> get_environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace cxrsev
