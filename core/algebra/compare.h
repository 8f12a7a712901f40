#ifndef MESHPLAN_CORE_ALGEBRA_COMPARE_H_
#define MESHPLAN_CORE_ALGEBRA_COMPARE_H_

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"

namespace meshplan::algebra {

// Whether, on the same devices, each holds the same elements of the row-major
// flattened tensor, partial over the same groups by the same reductions. Never
// looks at elements, and at devices only if their orders differ, or if shards
// of unequal size or pattern are written differently.
absl::StatusOr<bool> SamePlacement(const Layout& a, const Layout& b,
                                   Budget& budget);

// Whether the mesh and shape of `fine` only split the axes and dims of `coarse`
// into adjacent factors.
bool OnlySplits(const Layout& coarse, const Layout& fine);

}  // namespace meshplan::algebra

#endif  // MESHPLAN_CORE_ALGEBRA_COMPARE_H_
