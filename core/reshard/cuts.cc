#include "core/reshard/cuts.h"

#include <algorithm>
#include <cstdint>

#include "core/base/arithmetic.h"
#include "core/layout/dim_cut.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/reshard/route.h"
#include "core/reshard/trail.h"

namespace meshplan::reshard {
namespace {

// Whether the shards of `fine`, which has more axes, make up those of `coarse`.
bool Nests(const Mesh& mesh, int64_t size, const AxisList& coarse,
           Uneven coarse_rule, const AxisList& fine, Uneven fine_rule) {
  const bool agree = UnevenRulesAgree(mesh, coarse, size);
  if ((fine_rule != Uneven::kFlatCeil || UnevenRulesAgree(mesh, fine, size)) &&
      (coarse_rule != Uneven::kFlatCeil || agree)) {
    return true;
  }
  if (fine_rule != Uneven::kFlatCeil ||
      (coarse_rule != Uneven::kFlatCeil && !agree)) {
    return false;
  }
  const int64_t joined = SaturatingMul(CeilDiv(size, mesh.SizeOf(fine)),
                                       mesh.SizeOf(fine) / mesh.SizeOf(coarse));
  return std::min(joined, size) == CeilDiv(size, mesh.SizeOf(coarse));
}

// Whether both give the same shards in the same order, for equal products.
bool CutAlike(const Mesh& mesh, int64_t size, const AxisList& a, Uneven a_rule,
              const AxisList& b, Uneven b_rule) {
  const bool a_flat =
      a_rule == Uneven::kFlatCeil || UnevenRulesAgree(mesh, a, size);
  const bool b_flat =
      b_rule == Uneven::kFlatCeil || UnevenRulesAgree(mesh, b, size);
  const auto size_of = [&](int axis) { return mesh.size(axis); };
  return a_flat == b_flat &&
         (a_flat || std::ranges::equal(a, b, {}, size_of, size_of));
}

}  // namespace

bool CutsFit(const ReshardTask& task, const AxisClasses& classes,
             const TokenState& before, const TokenState& after, StepKind kind) {
  const auto fits = kind == StepKind::kPermute ? CutAlike : Nests;
  for (int dim = 0; dim < task.tensor.rank(); ++dim) {
    const bool shrinks = after.dims[dim].size() < before.dims[dim].size();
    const TokenState& coarse = shrinks ? after : before;
    const TokenState& fine = shrinks ? before : after;
    if (!fits(task.mesh, task.tensor.shape()[dim],
              classes.AxesOf(coarse.dims[dim]), coarse.uneven,
              classes.AxesOf(fine.dims[dim]), fine.uneven)) {
      return false;
    }
  }
  return true;
}

}  // namespace meshplan::reshard
