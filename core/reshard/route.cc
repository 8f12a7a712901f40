#include "core/reshard/route.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/hardware/collective.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"

namespace meshplan::reshard {
namespace {

// Where an axis stands: its dim and what one of its indices is worth there.
using Place = std::pair<int, int64_t>;
constexpr Place kUnused = {-1, 0};
constexpr Place kPartial = {-2, 0};

std::vector<Place> PlacesOf(const Mesh& mesh, const Sharding& sharding) {
  std::vector<Place> places(mesh.rank(), kUnused);
  for (int axis : sharding.partial) places[axis] = kPartial;
  for (int dim = 0; dim < std::ssize(sharding.split); ++dim) {
    int64_t pieces = 1;
    for (int axis : sharding.split[dim]) {
      places[axis] = {dim, pieces *= mesh.size(axis)};
    }
  }
  return places;
}

}  // namespace

double StepCost(const ReshardTask& task, StepKind kind,
                std::span<const int> axes, double local_bytes) {
  const double group_size = task.mesh.SizeOf(axes);
  if (task.links.empty() || kind == StepKind::kSlice)
    return local_bytes * ReceivedShare(kind, group_size);
  Link slowest = {std::numeric_limits<double>::infinity(), 0};
  for (int axis : axes) {
    slowest = {
        std::min(slowest.bytes_per_second, task.links[axis].bytes_per_second),
        std::max(slowest.latency_seconds, task.links[axis].latency_seconds)};
  }
  return slowest.Seconds(kind, group_size, local_bytes);
}

AxisList AxesInUse(const Mesh& mesh) {
  AxisList axes;
  for (int axis = 0; axis < mesh.rank(); ++axis) {
    if (mesh.size(axis) > 1) axes.push_back(axis);
  }
  return axes;
}

AxisList AxesOfStep(const Mesh& mesh, const Sharding& before,
                    const Sharding& after) {
  const std::vector<Place> from = PlacesOf(mesh, before);
  const std::vector<Place> to = PlacesOf(mesh, after);
  AxisList axes;
  for (int axis = 0; axis < mesh.rank(); ++axis) {
    if (from[axis] != to[axis]) axes.push_back(axis);
  }
  return axes;
}

std::vector<AxisList> AxesOfRoute(const ReshardTask& task, const Route& route) {
  std::vector<AxisList> all;
  const Sharding* before = &task.source;
  bool to_reorder = task.reorders;
  for (const Step& step : route) {
    AxisList& axes = all.emplace_back(
        AxesOfStep(task.mesh, *std::exchange(before, &step.after), step.after));
    if (step.kind == StepKind::kPermute && std::exchange(to_reorder, false)) {
      axes = AxesInUse(task.mesh);
    }
  }
  return all;
}

int64_t LocalBytes(const ReshardTask& task, const Sharding& sharding) {
  int64_t bytes = task.tensor.dtype().bytes();
  for (int dim = 0; dim < task.tensor.rank(); ++dim) {
    bytes *= CeilDiv(task.tensor.shape()[dim],
                     task.mesh.SizeOf(sharding.split[dim]));
  }
  return bytes;
}

int64_t PeakBytes(const ReshardTask& task, const Route& route) {
  int64_t peak = LocalBytes(task, task.source);
  for (const Step& step : route) {
    peak = std::max(peak, LocalBytes(task, step.after));
  }
  return peak;
}

Price PriceOf(const ReshardTask& task, const Route& route) {
  const std::vector<AxisList> axes = AxesOfRoute(task, route);
  Price price = {0, static_cast<int>(route.size())};
  for (size_t i = 0; i < route.size(); ++i) {
    price.cost +=
        StepCost(task, route[i].kind, axes[i],
                 LocalBytes(task, i == 0 ? task.source : route[i - 1].after));
  }
  return price;
}

}  // namespace meshplan::reshard
