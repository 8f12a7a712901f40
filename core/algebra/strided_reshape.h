#ifndef MESHPLAN_CORE_ALGEBRA_STRIDED_RESHAPE_H_
#define MESHPLAN_CORE_ALGEBRA_STRIDED_RESHAPE_H_

#include <variant>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {

// A layout of `type`, with parts and cuts of any kind, that places elements as
// `layout` does; or the old dim for which none was found. The tensor is not
// empty.
absl::StatusOr<std::variant<Layout, int>> ReshapeWithAnyCuts(
    const Layout& layout, const TensorType& type, Budget& budget);

}  // namespace meshplan::algebra

#endif  // MESHPLAN_CORE_ALGEBRA_STRIDED_RESHAPE_H_
