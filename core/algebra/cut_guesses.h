#ifndef MESHPLAN_CORE_ALGEBRA_CUT_GUESSES_H_
#define MESHPLAN_CORE_ALGEBRA_CUT_GUESSES_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"
#include "core/mesh/position_digits.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {

// The parts of a position that cut each dim, major to minor.
using Cuts = std::vector<std::vector<PositionDigit>>;

// Offers cuts of `shape` that may place elements as `layout` does, until
// `accept` gives true or a fixed count of steps ends the search. It is for
// layouts with empty shards: a factor of the mesh that only picks empty devices
// may stand almost anywhere, so digits do not settle those.
absl::Status GuessCuts(
    const Layout& layout, const Shape& shape, Budget& budget,
    absl::FunctionRef<absl::StatusOr<bool>(const Cuts&)> accept);

}  // namespace meshplan::algebra

#endif  // MESHPLAN_CORE_ALGEBRA_CUT_GUESSES_H_
