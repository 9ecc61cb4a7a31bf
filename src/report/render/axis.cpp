#include "axis.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/report/render/document.hpp"

namespace cxrsev {
namespace {

// Returns the smallest step of 1, 2 or 5 times a power of ten that divides `span` into at most seven intervals.
double compute_tick_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 7)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * 7 >= span) return factor * power;
  }
  return 10 * power;
}

}  // namespace

Axis Axis::create_linear(std::string title, double low, double high, double min_step) {
  if (!std::isfinite(high - low)) low = high = 0;
  if (high - low < 1e-6 * std::max(1.0, std::abs(high))) {
    const double margin = std::max(0.1, std::abs(high) / 10);
    low = low > 0 ? std::max(0.0, low - margin) : low;
    high = high == 1 ? 1 : high + margin;
  }
  const double step = std::max(min_step, compute_tick_step(high - low));
  const long first_tick = std::lround(std::floor(low / step + 1e-9));
  const long last_tick = std::lround(std::ceil(high / step - 1e-9));
  const int decimals = std::max(0, static_cast<int>(-std::floor(std::log10(step) + 1e-9)));
  Axis axis{std::move(title), static_cast<double>(first_tick) * step, static_cast<double>(last_tick) * step};
  for (long i = first_tick; i <= last_tick; ++i) {
    const double value = static_cast<double>(i) * step;
    axis.ticks.push_back({value, create_number_cell(value, decimals).display_text});
  }
  return axis;
}

Axis Axis::create_ordinal(std::string title, size_t count) {
  Axis axis = create_linear(std::move(title), 0, static_cast<double>(count), 1);
  axis.start = 0.5;
  axis.end = static_cast<double>(count) + 0.5;
  std::erase_if(axis.ticks, [&](const Tick& tick) { return tick.value < axis.start || tick.value > axis.end; });
  return axis;
}

Axis Axis::create_categorical(std::string title, const Strings& names) {
  Axis axis{std::move(title), -0.5, static_cast<double>(names.size()) - 0.5};
  for (const std::string& name : names)
    axis.ticks.push_back({static_cast<double>(axis.ticks.size()), truncate_chart_label(format_display_label(name))});
  return axis;
}

std::string truncate_chart_label(const std::string& name) {
  size_t end = 32;
  if (name.size() <= end + 3) return name;
  while (end > 0 && (static_cast<unsigned char>(name[end]) & 0xC0) == 0x80) --end;  // UTF-8 continuation byte
  return name.substr(0, end) + "…";
}

}  // namespace cxrsev
