#include "core/reshard/reshard.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/algebra/compare.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/layout/layout.h"
#include "core/layout/respell.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"
#include "core/reshard/granularity.h"
#include "core/reshard/planner.h"
#include "core/reshard/received_bytes.h"
#include "core/reshard/route.h"
#include "core/reshard/strided_plan.h"
#include "core/reshard/task.h"

namespace meshplan::reshard {
namespace {

// The partial axes that the plan has to reduce.
AxisList ReducedAxes(const Layout& source, const Layout& target) {
  AxisList axes;
  std::ranges::set_difference(source.partial(), target.partial(),
                              std::back_inserter(axes));
  return axes;
}

absl::Status CheckReductions(const Layout& source, const Layout& target) {
  const Mesh& mesh = source.mesh();
  for (int axis : target.partial()) {
    if (std::ranges::count(source.partial(), axis) == 0) {
      return InvalidArgument("target.partial_axes: ", Quote(mesh.name(axis)),
                             " is not partial in the source");
    }
    const Reduction own = source.sharding().ReductionOf(axis);
    if (const Reduction wanted = target.sharding().ReductionOf(axis);
        wanted != own) {
      return InvalidArgument("target.reductions: axis ", Quote(mesh.name(axis)),
                             " has ", NameOf(wanted), ", but ", NameOf(own),
                             " in the source");
    }
  }
  if (source.sharding().reductions.empty()) return absl::OkStatus();
  // An average is a scaled sum, so those two commute. No others do.
  std::set<Reduction> kinds;
  for (int axis : source.partial()) {
    const Reduction kind = source.sharding().ReductionOf(axis);
    if (mesh.size(axis) > 1)
      kinds.insert(kind == Reduction::kAvg ? Reduction::kSum : kind);
  }
  if (kinds.size() > 1 && mesh.SizeOf(ReducedAxes(source, target)) > 1) {
    return InvalidArgument("source.reductions: the result of ",
                           NameOf(*kinds.begin()), " and ",
                           NameOf(*kinds.rbegin()),
                           " depends on their order, which a layout does not "
                           "say; give one of them "
                           "at a time as partial");
  }
  return absl::OkStatus();
}

// Gives the partial axes of `layout`, whose mesh splits that of `original`, the
// reductions that they have there.
absl::StatusOr<Layout> WithReductions(const Layout& layout,
                                      const Layout& original) {
  if (original.sharding().reductions.empty()) return layout;
  const std::vector<AxisList> sub_axes =
      SubAxes(original.mesh(), layout.mesh());
  Sharding sharding = layout.sharding();
  for (const auto& [axis, reduction] : original.sharding().reductions) {
    for (const int part : sub_axes[axis]) sharding.reductions[part] = reduction;
  }
  return Layout::Create(layout.mesh(), layout.tensor(), std::move(sharding));
}

absl::Status CheckPair(const Layout& source, const Layout& target,
                       Budget& budget) {
  if (source.shape() != target.shape()) {
    return InvalidArgument("target.shape: ", FormatList(target.shape()),
                           " differs from the source's ",
                           FormatList(source.shape()));
  }
  if (source.tensor().dtype() != target.tensor().dtype()) {
    return InvalidArgument("target.dtype: ", target.tensor().dtype().name(),
                           " differs from the source's ",
                           source.tensor().dtype().name());
  }
  const Mesh& mesh = source.mesh();
  if (mesh.axes() != target.mesh().axes()) {
    return InvalidArgument("target.mesh: ", FormatAxes(target.mesh().axes()),
                           " differs from the source's ",
                           FormatAxes(mesh.axes()),
                           "; PlanTransfer moves between meshes");
  }
  const bool reordered = !mesh.SameDeviceOrder(target.mesh());
  for (int64_t position = 0; reordered && position < mesh.device_count();
       ++position) {
    MP_RETURN_IF_ERROR(budget.Spend(20));
    if (mesh.FindDevice(target.mesh().DeviceAt(position))) continue;
    return InvalidArgument(
        "target.mesh.device_ids: device ", target.mesh().DeviceAt(position),
        " is not in the source's mesh; PlanTransfer moves between meshes");
  }
  return CheckReductions(source, target);
}

absl::StatusOr<std::vector<Link>> LinksByAxis(const Mesh& mesh,
                                              std::span<const AxisLink> given) {
  if (given.empty()) return std::vector<Link>();
  std::vector<std::string> names;
  for (const auto& [axis, link] : given) {
    if (!(link.bytes_per_second >= 1 && link.bytes_per_second <= 1e30 &&
          link.latency_seconds >= 0 && link.latency_seconds <= 1e9)) {
      return InvalidArgument(Indexed("links", names.size()),
                             ": bytes_per_second ", link.bytes_per_second,
                             " must be from 1 to 1e30, and latency_seconds ",
                             link.latency_seconds, " from 0 to 1e9");
    }
    names.push_back(axis);
  }
  Violations violations;
  const AxisList axes = FindAxes(mesh.axes(), names, "links", violations);
  MP_RETURN_IF_ERROR(violations.ToStatus());
  std::vector<Link> links(mesh.rank(), given[0].link);
  for (size_t i = 0; i < axes.size(); ++i) links[axes[i]] = given[i].link;
  for (int axis : AxesInUse(mesh)) {
    if (std::ranges::count(axes, axis) == 0) {
      return InvalidArgument("links: axis ", Quote(mesh.name(axis)),
                             " has none; give one for each axis, or none");
    }
  }
  return links;
}

// Another device order may be no more than other axes, as when a mesh is
// transposed. Gives the target on the source's order, if so.
absl::StatusOr<std::optional<Sharding>> TargetInSourceOrder(
    const ReshardTask& split, const Layout& target, Budget& budget) {
  const Mesh& mesh = split.mesh;
  std::vector<int> twin(mesh.rank(), -1);
  for (int axis : AxesInUse(mesh)) {
    const int64_t there =
        *target.mesh().FindDevice(mesh.DeviceAt(mesh.stride(axis)));
    for (int other = 0; other < mesh.rank(); ++other) {
      if (mesh.size(other) == mesh.size(axis) &&
          mesh.Coordinate(there, other) == 1) {
        twin[other] = axis;
      }
    }
  }
  Sharding renamed = split.target;
  for (AxisList& axes : renamed.split) {
    for (int& axis : axes) axis = twin[axis];
  }
  const absl::StatusOr<Layout> candidate =
      Layout::Create(mesh, split.tensor, renamed);
  if (!candidate.ok()) return std::nullopt;
  MP_ASSIGN_OR_RETURN(const Layout reduced, WithReductions(*candidate, target));
  MP_ASSIGN_OR_RETURN(const bool same,
                      algebra::SamePlacement(reduced, target, budget));
  return same ? std::optional(renamed) : std::nullopt;
}

absl::StatusOr<ReshardPlan> Describe(const ReshardTask& task,
                                     const Route& route,
                                     const Mesh& target_order) {
  MP_ASSIGN_OR_RETURN(const Layout start,
                      Layout::Create(task.mesh, task.tensor, task.source));
  ReshardPlan plan = {
      .start = start,
      .peak_bytes = PeakBytes(task, route),
      .seconds = task.links.empty() ? 0 : PriceOf(task, route).cost};
  const std::vector<AxisList> axes = AxesOfRoute(task, route);
  ReceivedBytes total(task.mesh.device_count());
  for (size_t i = 0; i < route.size(); ++i) {
    const Layout& before = i == 0 ? start : plan.steps.back().after;
    ReceivedBytes own(task.mesh.device_count());
    for (ReceivedBytes* sum : {&total, &own}) {
      sum->Add(route[i].kind, task.mesh.SizeOf(axes[i]), before.LocalBytes());
    }
    MP_ASSIGN_OR_RETURN(
        Layout after,
        Layout::Create(route[i].kind == StepKind::kPermute && task.reorders
                           ? target_order
                           : before.mesh(),
                       task.tensor, route[i].after));
    plan.steps.push_back(
        {route[i].kind, axes[i], std::move(after), own.RoundedUp()});
  }
  plan.received_bytes = total.RoundedUp();
  return plan;
}

absl::StatusOr<ReshardPlan> Plan(const ReshardTask& task,
                                 const Mesh& target_order, Budget& budget) {
  MP_ASSIGN_OR_RETURN(const BestRoute best, FindBestRoute(task, budget));
  MP_ASSIGN_OR_RETURN(ReshardPlan plan,
                      Describe(SplitTask(task, best.factoring), best.route,
                               target_order.Split(best.factoring)));
  plan.optimal = best.optimal;
  return plan;
}

absl::StatusOr<ReshardPlan> PlanInAnyOrder(const ReshardTask& task,
                                           const Layout& target,
                                           Budget& budget) {
  if (!task.reorders) return Plan(task, task.mesh, budget);

  MP_ASSIGN_OR_RETURN(const Factoring primes, PrimeFactoring(task, budget));
  for (const Factoring& factoring : {WholeAxes(task.mesh), primes}) {
    ReshardTask split = SplitTask(task, factoring);
    MP_ASSIGN_OR_RETURN(const std::optional<Sharding> renamed,
                        TargetInSourceOrder(split, target, budget));
    if (!renamed) continue;
    split.target = *renamed;
    split.reorders = false;
    return Plan(split, split.mesh, budget);
  }
  return Plan(task, target.mesh(), budget);
}

// For simplified layouts that place data differently.
absl::StatusOr<ReshardPlan> PlanSimplified(const Layout& source,
                                           const Layout& target,
                                           std::vector<Link> links,
                                           Budget& budget) {
  if (!source.IsPlain() || !target.IsPlain()) {
    return PlanStrided(source, target, links, budget);
  }
  return PlanInAnyOrder(TaskOf(source, target, std::move(links)), target,
                        budget);
}

// Of reducing, gathering the whole tensor, and slicing it.
int64_t NaiveReceivedBytes(const Layout& source, const Layout& target) {
  const Mesh& mesh = source.mesh();
  const int64_t shards = mesh.device_count() / source.replica_count() /
                         mesh.SizeOf(source.partial());
  ReceivedBytes bytes(mesh.device_count());
  bytes.Add(StepKind::kAllReduce, mesh.SizeOf(ReducedAxes(source, target)),
            source.LocalBytes());
  bytes.Add(StepKind::kAllGather, shards, source.LocalBytes());
  return bytes.RoundedUp();
}

}  // namespace

absl::StatusOr<ReshardPlan> PlanReshard(const Layout& source,
                                        const Layout& target,
                                        std::span<const AxisLink> links,
                                        Budget& budget) {
  MP_RETURN_IF_ERROR(CheckPair(source, target, budget));
  MP_RETURN_IF_ERROR(budget.limits().rank.Check("links", links.size()));
  MP_ASSIGN_OR_RETURN(std::vector<Link> by_axis,
                      LinksByAxis(source.mesh(), links));
  MP_ASSIGN_OR_RETURN(const bool same,
                      algebra::SamePlacement(source, target, budget));
  ReshardPlan plan = {
      .start = source, .peak_bytes = source.LocalBytes(), .optimal = true};
  if (!same) {
    MP_ASSIGN_OR_RETURN(plan,
                        PlanSimplified(Simplified(source), Simplified(target),
                                       std::move(by_axis), budget));
  }
  if (plan.received_bytes == kMaxInt64) {
    return InvalidArgument("source.shape: the received bytes of ",
                           FormatList(source.shape()), " overflow 64 bits");
  }
  if (!source.sharding().reductions.empty()) {
    MP_ASSIGN_OR_RETURN(plan.start, WithReductions(plan.start, source));
    for (PlannedStep& step : plan.steps) {
      MP_ASSIGN_OR_RETURN(step.after, WithReductions(step.after, source));
    }
  }
  plan.naive_received_bytes = NaiveReceivedBytes(source, target);
  plan.naive_peak_bytes = source.tensor().bytes();
  return plan;
}

}  // namespace meshplan::reshard
