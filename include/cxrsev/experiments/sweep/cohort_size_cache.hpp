// Counts the images of each distinct cohort of a sweep once.
#pragma once

#include <algorithm>
#include <deque>

#include "cxrsev/pipeline/inputs/training_data.hpp"

namespace cxrsev {

class CohortSizeCache {
 public:
  using Entry = std::pair<TrainingDataRequest, CohortSize>;

  const CohortSize& get_or_read(const TrainingDataRequest& request) {
    const auto entry = std::ranges::find(entries_, request, &Entry::first);
    return entry != entries_.end() ? entry->second : entries_.emplace_back(request, read_cohort_size(request)).second;
  }

  const std::deque<Entry>& entries() const { return entries_; }

 private:
  std::deque<Entry> entries_;
};

}  // namespace cxrsev
