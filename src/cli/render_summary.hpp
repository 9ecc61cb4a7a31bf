// Formats the task-independent summaries of evaluate and predict.
#pragma once

#include "cli/render.hpp"
#include "cxrsev/commands/evaluate.hpp"

namespace cxrsev {

inline std::string format_result_summary(const ResultSummary& summary) {
  std::string text;
  for (const SummarySection& section : summary) {
    text += section.text;
    if (!section.table.column_names().empty()) text += format_text_table(section.table);
  }
  return text;
}

}  // namespace cxrsev
