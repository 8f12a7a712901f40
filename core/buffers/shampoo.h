#ifndef MESHPLAN_CORE_BUFFERS_SHAMPOO_H_
#define MESHPLAN_CORE_BUFFERS_SHAMPOO_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {

// Distributed Shampoo's rule, to the bit: by descending aligned size, ties in
// input order, each buffer goes to the least-loaded rank, ties to the lowest.
absl::StatusOr<Owners> ShampooOwners(const BufferProblem& problem,
                                     Budget& budget);

// The same rule on `costs`, or on the aligned sizes if there are none, summed
// as doubles. If the problem has several `sub_groups`, they take their
// turns in order, each on top of the loads that the earlier ones left.
absl::StatusOr<Owners> ShampooOwnersByCost(const BufferProblem& problem,
                                           std::span<const double> costs,
                                           std::span<const int32_t> sub_groups,
                                           Budget& budget);

// The sub-group of each parameter under FSDP2: by descending size, ties in
// reverse input order, each goes to the smallest sub-group, ties to the lowest.
absl::StatusOr<std::vector<int32_t>> ShampooSubGroups(
    const BufferProblem& problem, Budget& budget);

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_SHAMPOO_H_
