#ifndef MESHPLAN_CORE_SCATTER_SCATTER_H_
#define MESHPLAN_CORE_SCATTER_SCATTER_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "core/base/budget.h"
#include "core/scatter/problem.h"

namespace meshplan::scatter {

// Computes `result` on up to `threads` threads. Tensors are row-major,
// little-endian and aligned to their elements; a wrong length is
// INVALID_ARGUMENT. The result is the same to the bit for every thread count
// and instruction set.
absl::Status SelectAndScatter(const ScatterProblem& problem,
                              std::string_view operand, std::string_view source,
                              std::span<char> result, int threads,
                              Budget& budget);

}  // namespace meshplan::scatter

#endif  // MESHPLAN_CORE_SCATTER_SCATTER_H_
