#ifndef MESHPLAN_CORE_BUFFERS_EXACT_H_
#define MESHPLAN_CORE_BUFFERS_EXACT_H_

#include <optional>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {

inline constexpr int kMaxExactBuffers = 12;

// The best plan for at most kMaxExactBuffers: the least excess over the
// capacities, then the least measure. With a `ceiling`, which some plan must
// meet, no rank is above it, and the fewest moved bytes come before the
// measure.
absl::StatusOr<Owners> ExactOwners(const BufferProblem& problem,
                                   std::optional<Load> ceiling, Budget& budget);

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_EXACT_H_
