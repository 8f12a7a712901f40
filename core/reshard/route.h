#ifndef MESHPLAN_CORE_RESHARD_ROUTE_H_
#define MESHPLAN_CORE_RESHARD_ROUTE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/hardware/collective.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::reshard {

using StepKind = hardware::Collective;

struct Step {
  StepKind kind;
  Sharding after;
};

using Route = std::vector<Step>;

// How fast the devices along one axis talk. A step is as slow as its slowest
// axis.
using Link = hardware::Link;

// A resharding on one mesh. Axes of size 1 appear in neither sharding.
struct ReshardTask {
  Mesh mesh;
  TensorType tensor;
  Sharding source;
  Sharding target;
  std::vector<Link> links;  // Per axis, if time is the objective.
  bool even = true;
  // The target has its devices in another order, which the first permute
  // adopts.
  bool reorders = false;
  AxisList whole_axes = {};  // These are never split into factors.
};

// Bytes, or with links seconds; then steps.
struct Price {
  double cost = 0;
  int steps = 0;

  // Costs that differ only by rounding are equal.
  bool CheaperThan(const Price& other) const {
    return cost < other.cost * (1 - 1e-12);
  }
  bool BetterThan(const Price& other) const {
    return CheaperThan(other) ||
           (!other.CheaperThan(*this) && steps < other.steps);
  }
};

// The bytes, or with links the seconds, of a step over `axes`.
double StepCost(const ReshardTask& task, StepKind kind,
                std::span<const int> axes, double local_bytes);

// The axes of a size above 1.
AxisList AxesInUse(const Mesh& mesh);

// The axes that a step's groups span, in mesh order.
AxisList AxesOfStep(const Mesh& mesh, const Sharding& before,
                    const Sharding& after);

// The same for each step of a route, where the permute that reorders spans all
// axes.
std::vector<AxisList> AxesOfRoute(const ReshardTask& task, const Route& route);

// Of the largest shard.
int64_t LocalBytes(const ReshardTask& task, const Sharding& sharding);
int64_t PeakBytes(const ReshardTask& task, const Route& route);

Price PriceOf(const ReshardTask& task, const Route& route);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_ROUTE_H_
