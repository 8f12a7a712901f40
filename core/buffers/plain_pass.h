#ifndef MESHPLAN_CORE_BUFFERS_PLAIN_PASS_H_
#define MESHPLAN_CORE_BUFFERS_PLAIN_PASS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {

// The buffers by descending measure, ties in input order.
absl::StatusOr<std::vector<int32_t>> ByDescendingMeasure(
    const BufferProblem& problem, Budget& budget);

// The pass looks at each rank for each buffer.
inline bool SuitsPlainPass(const BufferProblem& problem) {
  return int64_t{problem.buffer_count()} * problem.group_size() <= 10'000'000;
}

// The pass that a caller would write, so that no search ends worse. Buffers
// stay where they are `seated` (empty, or -1, for nowhere). The others go in
// `order` to the rank that they strain least, ties to the lowest.
absl::StatusOr<Owners> PlainPass(const BufferProblem& problem,
                                 std::span<const int32_t> order,
                                 std::span<const int64_t> seated,
                                 Budget& budget);

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_PLAIN_PASS_H_
