#ifndef MESHPLAN_CORE_LAYOUT_PLACEMENTS_H_
#define MESHPLAN_CORE_LAYOUT_PLACEMENTS_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/base/violations.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {

// Reads PyTorch placements, one per mesh axis: Shard, _StridedShard, Replicate
// and Partial, long or short. Adds every fault to `violations`, and gives what
// could be read.
Sharding ReadPlacements(std::string_view text, std::span<const Axis> axes,
                        const TensorDescription& tensor,
                        Violations& violations);

// The placements under which each device holds what it does in `layout`, or
// FAILED_PRECONDITION with the reason why there are none.
absl::StatusOr<std::string> FormatPlacements(const Layout& layout);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_PLACEMENTS_H_
