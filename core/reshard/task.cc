#include "core/reshard/task.h"

#include <utility>
#include <vector>

#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {
namespace {

Sharding WithoutUnitAxes(const Layout& layout) {
  Sharding sharding = layout.sharding();
  const auto is_unit = [&](int axis) { return layout.mesh().size(axis) == 1; };
  for (AxisList& axes : sharding.split) std::erase_if(axes, is_unit);
  std::erase_if(sharding.partial, is_unit);
  sharding.reductions.clear();
  return sharding;
}

}  // namespace

ReshardTask TaskOf(const Layout& source, const Layout& target,
                   std::vector<Link> links) {
  ReshardTask task = {source.mesh(),
                      source.tensor(),
                      WithoutUnitAxes(source),
                      WithoutUnitAxes(target),
                      std::move(links),
                      source.IsEven() && target.IsEven(),
                      !source.mesh().SameDeviceOrder(target.mesh())};
  // An even end is the same under any rule, so it takes the other's.
  if (source.IsEven()) task.source.uneven = task.target.uneven;
  if (target.IsEven()) task.target.uneven = task.source.uneven;
  return task;
}

}  // namespace meshplan::reshard
