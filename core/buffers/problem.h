#ifndef MESHPLAN_CORE_BUFFERS_PROBLEM_H_
#define MESHPLAN_CORE_BUFFERS_PROBLEM_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"

namespace meshplan::buffers {

// Buffers as a caller gives them, not yet checked. The lists must outlive the
// problem made from them.
struct BuffersDescription {
  std::span<const int64_t> sizes;
  int64_t group_size = 0;
  int64_t alignment = 64;
  std::span<const double> costs = {};  // Empty, or one per buffer.
  std::span<const int64_t> previous_ranks =
      {};  // The same; -1 if the owner is gone.
  double tolerance = 0.05;
  std::span<const int64_t> capacities = {};  // Empty, or one per rank.
  int64_t sub_group_count = 0;  // Under FSDP2, Shampoo's num_sub_groups.
};

// The two resources. Costs are scaled to integers, so that sums are exact.
struct Load {
  int64_t bytes = 0;
  int64_t cost = 0;

  Load operator+(Load other) const {
    return {bytes + other.bytes, cost + other.cost};
  }
  Load operator-(Load other) const {
    return {bytes - other.bytes, cost - other.cost};
  }
  Load operator*(int64_t count) const { return {bytes * count, cost * count}; }
  bool Within(Load ceiling) const {
    return bytes <= ceiling.bytes && cost <= ceiling.cost;
  }
  bool operator==(const Load&) const = default;
};

// The owner of each buffer.
using Owners = std::vector<int32_t>;

// Valid buffers and ranks. No sum of loads overflows.
class BufferProblem {
 public:
  static absl::StatusOr<BufferProblem> Create(
      const BuffersDescription& description, Budget& budget);

  int buffer_count() const { return sizes_.size(); }
  int group_size() const { return description_.group_size; }
  const std::vector<int64_t>& aligned_sizes() const { return sizes_; }
  int sub_group_count() const { return description_.sub_group_count; }
  std::span<const int64_t> sizes() const { return description_.sizes; }
  std::span<const double> costs() const { return description_.costs; }
  std::span<const int64_t> previous_ranks() const {
    return description_.previous_ranks;
  }
  double tolerance() const { return description_.tolerance; }
  bool has_capacities() const { return !description_.capacities.empty(); }

  Load LoadOf(int buffer) const {
    return {sizes_[buffer], scaled_costs_.empty() ? 0 : scaled_costs_[buffer]};
  }
  Load total() const { return total_; }
  Load largest() const { return largest_; }
  int64_t lower_bound_bytes() const {
    return std::max(CeilDiv(total_.bytes, group_size()), largest_.bytes);
  }

  int64_t Capacity(int rank) const {
    return has_capacities() ? description_.capacities[rank] : kMaxInt64;
  }
  int64_t Excess(int rank, Load load) const {
    return std::max<int64_t>(load.bytes - Capacity(rank), 0);
  }

  // Each resource over its lower bound, max(total / group_size, largest
  // buffer).
  double BytesShare(Load load) const { return load.bytes / bytes_bound_; }
  double CostShare(Load load) const { return load.cost / cost_bound_; }
  double Measure(Load load) const {
    return std::max(BytesShare(load), CostShare(load));
  }

  std::vector<Load> LoadsUnder(const Owners& owners) const;
  int64_t MovedBytes(const Owners& owners) const;

 private:
  explicit BufferProblem(const BuffersDescription& description)
      : description_(description) {}

  absl::Status AlignSizes(Budget& budget);
  absl::Status ScaleCosts(Budget& budget);

  BuffersDescription description_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> scaled_costs_;
  Load total_;
  Load largest_;
  double bytes_bound_ = 1;
  double cost_bound_ = 1;
};

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_PROBLEM_H_
