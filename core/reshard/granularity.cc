#include "core/reshard/granularity.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/factors.h"
#include "core/base/status_macros.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {
namespace {

// Replaces each axis by `parts[axis]`.
Sharding Substitute(Sharding sharding, const std::vector<AxisList>& parts) {
  const auto substitute = [&](AxisList& axes) {
    AxisList result;
    for (int axis : axes) {
      result.insert(result.end(), parts[axis].begin(), parts[axis].end());
    }
    axes = result;
  };
  std::ranges::for_each(sharding.split, substitute);
  substitute(sharding.partial);
  return sharding;
}

// Whether `axis` + 1 comes right after `axis`, or neither is used.
bool Adjacent(const Sharding& sharding, int axis) {
  const auto together = [axis](const AxisList& axes) {
    const auto first = std::ranges::find(axes, axis);
    return std::ranges::find(axes, axis + 1) ==
               (first == axes.end() ? first : first + 1) &&
           (axes.empty() || axes.back() != axis);
  };
  return std::ranges::all_of(sharding.split, together) &&
         together(sharding.partial);
}

}  // namespace

Factoring WholeAxes(const Mesh& mesh) {
  Factoring whole;
  for (const Axis& axis : mesh.axes()) whole.push_back({axis.size});
  return whole;
}

absl::StatusOr<Factoring> PrimeFactoring(const ReshardTask& task,
                                         Budget& budget) {
  Factoring factoring(task.mesh.rank());
  for (int axis = 0; axis < task.mesh.rank(); ++axis) {
    MP_ASSIGN_OR_RETURN(factoring[axis],
                        PrimeFactors(task.mesh.size(axis), budget));
    if (factoring[axis].empty()) factoring[axis] = {1};
  }
  for (const Sharding* end : {&task.source, &task.target}) {
    for (int dim = 0;
         dim < task.tensor.rank() && end->uneven != Uneven::kFlatCeil; ++dim) {
      if (task.tensor.shape()[dim] % task.mesh.SizeOf(end->split[dim]) == 0) {
        continue;
      }
      for (int axis : end->split[dim]) factoring[axis] = {task.mesh.size(axis)};
    }
  }
  for (int axis : task.whole_axes) factoring[axis] = {task.mesh.size(axis)};
  return factoring;
}

bool NextOrder(Factoring& factoring) {
  for (std::vector<int64_t>& factors : factoring) {
    if (std::ranges::next_permutation(factors).found) return true;
  }
  return false;
}

ReshardTask SplitTask(const ReshardTask& task, const Factoring& factoring) {
  ReshardTask split = task;
  split.mesh = task.mesh.Split(factoring);
  split.links.clear();
  split.whole_axes.clear();
  std::vector<AxisList> parts(factoring.size());
  for (int axis = 0, next = 0; axis < task.mesh.rank(); ++axis) {
    while (parts[axis].size() < factoring[axis].size()) {
      parts[axis].push_back(next++);
    }
    if (!task.links.empty()) split.links.resize(next, task.links[axis]);
  }
  split.source = Substitute(task.source, parts);
  split.target = Substitute(task.target, parts);
  return split;
}

void Coarsen(const ReshardTask& task, Factoring& factoring, Route& route) {
  const auto nests_unevenly = [](const Step& step) {
    return step.after.uneven == Uneven::kNestedCeil;
  };
  if (!task.even && std::ranges::any_of(route, nests_unevenly)) return;
  std::vector<AxisList> parts;
  int next = 0;
  for (std::vector<int64_t>& factors : factoring) {
    std::vector<int64_t> joined;
    for (int64_t factor : factors) {
      const int before = std::ssize(parts) - 1;
      if (!joined.empty() && std::ranges::all_of(route, [&](const Step& step) {
            return Adjacent(step.after, before);
          })) {
        joined.back() *= factor;
        parts.emplace_back();
      } else {
        joined.push_back(factor);
        parts.push_back({next++});
      }
    }
    factors = joined;
  }
  for (Step& step : route) step.after = Substitute(step.after, parts);
}

}  // namespace meshplan::reshard
