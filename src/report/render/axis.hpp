// Declares the range and tick marks of a chart axis.
#pragma once

#include "cxrsev/core/text.hpp"

namespace cxrsev {

struct Axis {
  struct Tick {
    double value;
    std::string label;
  };

  std::string title;
  double start = 0;
  double end = 1;
  std::vector<Tick> ticks;

  // Returns an axis that covers [low, high], extended to multiples of a tick step of at least `min_step`.
  static Axis create_linear(std::string title, double low, double high, double min_step = 0);
  static Axis create_unit_interval(std::string title) { return create_linear(std::move(title), 0, 1); }
  // Returns an axis for the integers 1 to `count`, with a margin of 0.5 at each end.
  static Axis create_ordinal(std::string title, size_t count);
  // Returns an axis with the tick `names[i]` at coordinate i.
  static Axis create_categorical(std::string title, const Strings& names);

  Axis create_reversed() const { return {title, end, start, ticks}; }
  // Maps `start` to 0 and `end` to 1.
  double normalize_value(double value) const { return (value - start) / (end - start); }
};

// Truncates a long `name` at a UTF-8 character boundary and appends an ellipsis, so that it fits in a figure.
std::string truncate_chart_label(const std::string& name);

}  // namespace cxrsev
