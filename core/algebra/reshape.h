#ifndef MESHPLAN_CORE_ALGEBRA_RESHAPE_H_
#define MESHPLAN_CORE_ALGEBRA_RESHAPE_H_

#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {

// Why a reshape needs traffic.
struct ReshapeObstacle {
  int dim;  // Of the old shape.
  std::string reason;
};

// The layout of `shape` that has the same placement, its mesh axes split or
// regrouped where needed; or the dim that prevents it. One size may be -1.
// Without `dim_names`, dims that stay keep their names.
//
// Exact for even layouts. The axes that cut a dim unevenly stay together on one
// dim, so there an obstacle may be reported although a layout exists; so it may
// for parts and sizes that are unequal. A plain layout stays plain, unless
// `allow_strided`.
absl::StatusOr<std::variant<Layout, ReshapeObstacle>> Reshape(
    const Layout& layout, Shape shape, std::vector<std::string> dim_names,
    Budget& budget, bool allow_strided = false);

}  // namespace meshplan::algebra

#endif  // MESHPLAN_CORE_ALGEBRA_RESHAPE_H_
