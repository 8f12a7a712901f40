#ifndef MESHPLAN_CORE_ALGEBRA_TRANSLATE_H_
#define MESHPLAN_CORE_ALGEBRA_TRANSLATE_H_

#include <string>

#include "absl/status/statusor.h"
#include "core/layout/description.h"
#include "core/layout/layout.h"

namespace meshplan::algebra {

// A layout in a framework's notation, under which each device holds what it
// does now; or FAILED_PRECONDITION with the reason why there is none. PyTorch's
// is FormatPlacements, in core/layout/placements.h.

// "P(('dp', 'tp'), None)"
absl::StatusOr<std::string> ToJaxSpec(const Layout& layout);

absl::StatusOr<TensorMap> ToTensorMap(const Layout& layout);

// "{devices=[2,1,4]<=[8] last_tile_dim_replicate}", as XLA prints it.
absl::StatusOr<std::string> ToHloSharding(const Layout& layout);

// `#sdy.sharding<@mesh, [{"dp"}, {}]>`
absl::StatusOr<std::string> ToSdySharding(const Layout& layout);

}  // namespace meshplan::algebra

#endif  // MESHPLAN_CORE_ALGEBRA_TRANSLATE_H_
