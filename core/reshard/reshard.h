#ifndef MESHPLAN_CORE_RESHARD_RESHARD_H_
#define MESHPLAN_CORE_RESHARD_RESHARD_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"
#include "core/mesh/mesh.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {

struct PlannedStep {
  StepKind kind;
  AxisList axes;  // Its groups span these.
  // On the plan's mesh; in the target's device order once a permute has adopted
  // it.
  Layout after;
  int64_t received_bytes;  // Rounded up.
};

struct ReshardPlan {
  // The source, its mesh's axes split into adjacent factors where that helps.
  Layout start;
  std::vector<PlannedStep> steps = {};
  int64_t received_bytes = 0;  // By a device; the exact sum, rounded up once.
  int64_t peak_bytes = 0;
  double seconds = 0;    // With links.
  bool optimal = false;  // No plan over the axes' prime factors is cheaper.
  // Of gathering the whole tensor and slicing it; capped at the largest int64.
  int64_t naive_received_bytes = 0;
  int64_t naive_peak_bytes = 0;
};

struct AxisLink {
  std::string axis;
  Link link;
};

// Collectives that turn `source` into `target`, which has the same axes and
// devices, in any order. It takes the fewest received bytes, or with `links`
// for all axes the least time, and then the fewest steps. Where shapes divide,
// no shard on the way is larger than at both ends. The search is bounded by
// counted work. A step that reduces does so by the reductions of the layout
// before it. See strided_plan.h for layouts that are not plain.
absl::StatusOr<ReshardPlan> PlanReshard(const Layout& source,
                                        const Layout& target,
                                        std::span<const AxisLink> links,
                                        Budget& budget);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_RESHARD_H_
