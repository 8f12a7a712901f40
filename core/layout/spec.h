#ifndef MESHPLAN_CORE_LAYOUT_SPEC_H_
#define MESHPLAN_CORE_LAYOUT_SPEC_H_

#include <span>
#include <string>
#include <string_view>

#include "core/base/violations.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {

// Reads a JAX spec, plain ("(dp, tp), None") or as pasted ("P(('dp', 'tp'),
// None)"). Adds every fault to `violations`, and gives what could be read.
Sharding ReadSpec(std::string_view text, std::span<const Axis> axes,
                  const TensorDescription& tensor, Violations& violations);

// The canonical spec: one entry per dim, as in "(dp, tp), None".
std::string FormatSpec(const Mesh& mesh, std::span<const AxisList> split);

// The same, where an axis that does not cut plainly says how it does:
// "(parts(tp), plain(dp)), strided(cp, 2), sizes(pp, 3, 5)".
std::string FormatSpec(const Layout& layout);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_SPEC_H_
