#ifndef MESHPLAN_CORE_BUFFERS_DISTRIBUTE_H_
#define MESHPLAN_CORE_BUFFERS_DISTRIBUTE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {

enum class Strategy {
  // Distributed Shampoo's rule. Costs, previous ranks and capacities are only
  // reported on.
  kShampoo,
  // The same rule on the costs alone, if there are any.
  kShampooByCost,
  // Within the capacities, the least measure; never worse than Shampoo's. With
  // previous ranks, the fewest moved bytes that stay within the tolerance of
  // Shampoo's measure. Exact up to 12 buffers, and a bounded search above.
  kBalanced,
};

struct Distribution {
  Owners owners;
  std::vector<int32_t> sub_groups;  // Empty without a sub-group count.
  std::vector<int64_t> offsets;     // Within the owner, in input order.
  std::vector<int64_t> rank_bytes;
  std::vector<double> rank_costs;  // Empty without costs.
  int64_t max_rank_bytes = 0;
  int64_t moved_bytes = 0;
  double imbalance = 1;         // The largest measure of a rank.
  bool optimal = false;         // Proved to be.
  int64_t shortfall_bytes = 0;  // Above the capacities, over all ranks.
  std::string shortfall;        // The same in words, if there is any.
};

absl::StatusOr<Distribution> Distribute(const BufferProblem& problem,
                                        Strategy strategy, Budget& budget);

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_DISTRIBUTE_H_
