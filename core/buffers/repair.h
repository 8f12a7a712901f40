#ifndef MESHPLAN_CORE_BUFFERS_REPAIR_H_
#define MESHPLAN_CORE_BUFFERS_REPAIR_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/buffers/packing.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {

// A plan that moves few bytes from the previous ranks, with no rank above
// `ceiling`. `fresh` is such a plan, which ignores the previous ranks; the
// answer is no further above the capacities than it is.
absl::StatusOr<Owners> RepairOwners(const BufferProblem& problem,
                                    const Kinds& kinds, const Owners& fresh,
                                    Load ceiling, Budget& budget);

// What any plan within `ceiling` and the capacities must move.
int64_t UnavoidableMovedBytes(const BufferProblem& problem, Load ceiling);

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_REPAIR_H_
