#include "partition.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

// Assigns each group to the part with the lowest relative count of its labels (Sainte-Laguë apportionment per label).
// The parts stay proportional throughout, so large groups are spread evenly and single images balance the remainder.
std::vector<size_t> apportion_groups(const std::vector<RowIndices>& groups, const Strings& labels,
                                     const std::vector<double>& weights) {
  const ValueCounts label_totals = count_values(labels);
  std::vector<ValueCounts> assigned_counts(weights.size());
  std::vector<size_t> parts;
  for (const RowIndices& group : groups) {
    ValueCounts group_counts;
    for (const size_t row : group) ++group_counts[labels[row]];
    std::vector<double> costs(weights.size());
    for (size_t part = 0; part < weights.size(); ++part) {
      for (const auto& [label, count] : group_counts) {
        const double target = weights[part] * static_cast<double>(label_totals.at(label));
        costs[part] += static_cast<double>(count * (2 * assigned_counts[part][label] + count)) / target;
      }
    }
    parts.push_back(std::ranges::min_element(costs) - costs.begin());
    for (const auto& [label, count] : group_counts) assigned_counts[parts.back()][label] += count;
  }
  return parts;
}

// apportion_groups() rounds each label separately, so with many rare labels its errors add up. This class moves groups
// out of the parts that are above their target size, for as long as that lowers the sum of the squared excesses. A
// part's excess is its row count minus its target size.
class PartitionBalancer {
 public:
  PartitionBalancer(const std::vector<RowIndices>& groups, const Strings& labels, const std::vector<double>& weights,
                    std::vector<size_t>& parts)
      : groups_(groups), labels_(labels), parts_(parts), sizes_(weights.size()), label_counts_(weights.size()) {
    const double weight_sum = std::reduce(weights.begin(), weights.end());
    for (const double weight : weights) fractions_.push_back(weight / weight_sum);
    for (size_t group = 0; group < groups.size(); ++group) {
      update_part_counts(group, 1);
      row_count_ += static_cast<double>(groups[group].size());
      for (const size_t row : groups[group]) ++label_totals_[labels[row]];
    }
  }

  // Returns whether every part is within 3 rows or 20% of its target size.
  bool are_sizes_near_targets() const {
    for (size_t part = 0; part < sizes_.size(); ++part) {
      if (std::abs(get_excess(part)) > std::max(3.0, 0.2 * fractions_[part] * row_count_)) return false;
    }
    return true;
  }

  // Returns whether no two parts' excesses differ by more than the largest group.
  bool is_within_one_group() const {
    const double max_group_size = groups_.empty() ? 0 : static_cast<double>(groups_.front().size());
    const double max_excess = get_excess(find_min_excess_part()) + max_group_size + rounding_tolerance;
    for (size_t part = 0; part < sizes_.size(); ++part) {
      if (fractions_[part] > 0 && get_excess(part) > max_excess) return false;
    }
    return true;
  }

  const std::vector<double>& sizes() const { return sizes_; }

  void balance_sizes() {
    while (move_groups(/*preserve_strata=*/true) || move_groups(/*preserve_strata=*/false)) {
    }
  }

  // Moves into each empty part the smallest group whose current part has another group.
  void fill_empty_parts() {
    for (size_t part = 0; part < sizes_.size(); ++part) {
      for (size_t group = groups_.size(); fractions_[part] > 0 && sizes_[part] == 0 && group-- > 0;) {
        if (sizes_[parts_[group]] > static_cast<double>(groups_[group].size())) move_group(group, part);
      }
    }
  }

 private:
  static constexpr double rounding_tolerance = 1e-6;

  double get_excess(size_t part) const { return sizes_[part] - fractions_[part] * row_count_; }

  double get_label_excess(size_t part, const std::string& label) {
    return label_counts_[part][label] - fractions_[part] * label_totals_[label];
  }

  // Adds `group` to the counts of its part if `sign` is 1, and subtracts it if `sign` is -1.
  void update_part_counts(size_t group, double sign) {
    sizes_[parts_[group]] += sign * static_cast<double>(groups_[group].size());
    for (const size_t row : groups_[group]) label_counts_[parts_[group]][labels_[row]] += sign;
  }

  void move_group(size_t group, size_t part) {
    update_part_counts(group, -1);
    parts_[group] = part;
    update_part_counts(group, 1);
  }

  size_t find_min_excess_part() const {
    size_t min_part = 0;
    for (size_t part = 1; part < sizes_.size(); ++part) {
      if (fractions_[part] > 0 && get_excess(part) < get_excess(min_part)) min_part = part;
    }
    return min_part;
  }

  // Makes one pass over the groups, smallest first, and returns whether any moved.
  bool move_groups(bool preserve_strata) {
    bool has_moved = false;
    size_t destination = find_min_excess_part();
    for (size_t group = groups_.size(); group-- > 0;) {
      const size_t source = parts_[group];
      const std::string& label = labels_[groups_[group].front()];
      if (get_excess(source) - get_excess(destination) <=
          static_cast<double>(groups_[group].size()) + rounding_tolerance)
        continue;
      if (preserve_strata && (get_label_excess(source, label) <= 0 || get_label_excess(destination, label) >= 0))
        continue;
      move_group(group, destination);
      destination = find_min_excess_part();
      has_moved = true;
    }
    return has_moved;
  }

  const std::vector<RowIndices>& groups_;
  const Strings& labels_;
  std::vector<size_t>& parts_;
  std::vector<double> fractions_;
  std::vector<double> sizes_;
  std::vector<std::map<std::string, double>> label_counts_;
  std::map<std::string, double> label_totals_;
  double row_count_ = 0;
};

}  // namespace

Partition partition_groups(const std::vector<RowIndices>& groups, const Strings& labels,
                           const std::vector<double>& weights, bool equalize) {
  std::vector<size_t> parts = apportion_groups(groups, labels, weights);
  PartitionBalancer balancer(groups, labels, weights, parts);
  if (!balancer.are_sizes_near_targets() || (equalize && !balancer.is_within_one_group())) balancer.balance_sizes();
  balancer.fill_empty_parts();
  return {.part_indices = parts, .part_sizes = balancer.sizes()};
}

}  // namespace cxrsev
