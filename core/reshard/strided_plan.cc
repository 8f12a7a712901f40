#include "core/reshard/strided_plan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/layout/layout.h"
#include "core/layout/respell.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"
#include "core/reshard/granularity.h"
#include "core/reshard/plain_view.h"
#include "core/reshard/planner.h"
#include "core/reshard/received_bytes.h"
#include "core/reshard/reshard.h"
#include "core/reshard/route.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::reshard {
namespace {

// A way from the source, or backwards from the target, to where the search
// takes over.
struct Leg {
  const Layout& end() const {
    return steps.empty() ? start : steps.back().after;
  }

  absl::Status Add(StepKind kind, AxisList axes, const TensorType& tensor,
                   const Sharding& sharding) {
    if (axes.empty()) return absl::OkStatus();
    std::ranges::sort(axes);
    MP_ASSIGN_OR_RETURN(Layout after,
                        Layout::Create(start.mesh(), tensor, sharding));
    steps.push_back({kind, std::move(axes), std::move(after), 0});
    return absl::OkStatus();
  }

  Layout start;
  std::vector<PlannedStep> steps = {};
};

StepKind Undoing(StepKind kind) {
  if (kind == StepKind::kSlice) return StepKind::kAllGather;
  return kind == StepKind::kAllGather ? StepKind::kSlice : kind;
}

absl::StatusOr<Layout> Bare(const Layout& layout, const Mesh& order) {
  Sharding sharding = layout.sharding();
  const auto is_unit = [&](int axis) { return order.size(axis) == 1; };
  for (AxisList& axes : sharding.split) std::erase_if(axes, is_unit);
  std::erase_if(sharding.partial, is_unit);
  sharding.reductions.clear();
  return Layout::Create(order, layout.tensor(), std::move(sharding));
}

// Where `other` cuts a hidden dim further, by axes that replicate in the leg,
// the leg makes those cuts at once: so slices come first, and gathers last.
absl::Status AdoptCuts(const Layout& other, const PlainView& view, Leg& leg) {
  const Layout own = leg.end();
  Sharding sharding = own.sharding();
  if (own.IsEven()) sharding.uneven = other.uneven();
  if (sharding.uneven != other.uneven() && !other.IsEven())
    return absl::OkStatus();
  TensorDescription tensor = own.tensor().Description();
  const AxisList idle = own.ReplicatedAxes();
  AxisList sliced;
  for (int dim = 0; dim < own.rank(); ++dim) {
    if (!view.Hides(dim) || own.split(dim).size() > view.kept_axes(dim))
      continue;
    const auto added = std::span(other.split(dim)).subspan(view.kept_axes(dim));
    const auto is_idle = [&](int axis) {
      return std::ranges::count(idle, axis) > 0;
    };
    if (added.empty() || !std::ranges::all_of(added, is_idle)) continue;
    sliced.insert(sliced.end(), added.begin(), added.end());
    sharding.split[dim] = other.split(dim);
    for (const int axis : other.split(dim)) {
      sharding.cuts.erase(axis);
      if (const Cut* cut = other.sharding().CutOf(axis))
        sharding.cuts[axis] = *cut;
    }
    std::erase_if(tensor.parts,
                  [dim](const DimPart& part) { return part.dim == dim; });
    const std::span<const DimPart> parts = other.tensor().PartsOf(dim);
    tensor.parts.insert(tensor.parts.end(), parts.begin(), parts.end());
  }
  MP_ASSIGN_OR_RETURN(const TensorType type, TensorType::Create(tensor));
  return leg.Add(StepKind::kSlice, sliced, type, sharding);
}

// Puts `axis` on a plain dim that it divides, where `other` has it if it can.
bool Park(int axis, const Layout& other, const PlainView& view,
          Sharding& sharding) {
  const Mesh& mesh = other.mesh();
  std::optional<int> chosen;
  for (int dim = 0; dim < other.rank(); ++dim) {
    const int64_t pieces = mesh.SizeOf(sharding.split[dim]) * mesh.size(axis);
    if (view.ShowsAsItIs(dim) && other.shape()[dim] % pieces == 0 &&
        (!chosen || std::ranges::count(other.split(dim), axis) > 0)) {
      chosen = dim;
    }
  }
  if (!chosen) return false;
  sharding.split[*chosen].push_back(axis);
  sharding.cuts.erase(axis);
  return true;
}

// Takes the axes that cannot stay off the hidden dims: by a gather, or with
// `park` by an all-to-all to other dims, which keeps the shards small.
absl::StatusOr<Leg> Cleared(Leg leg, const Layout& other, const PlainView& view,
                            bool park) {
  const TensorType tensor = leg.end().tensor();
  Sharding sharding = leg.end().sharding();
  for (const StepKind kind : {StepKind::kAllToAll, StepKind::kAllGather}) {
    if (kind == StepKind::kAllToAll && !park) continue;
    AxisList moved;
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      if (!view.Hides(dim)) continue;
      Sharding next = sharding;
      const auto leaving =
          std::span(sharding.split[dim]).subspan(view.kept_axes(dim));
      next.split[dim].resize(view.kept_axes(dim));
      if (kind == StepKind::kAllToAll &&
          !std::ranges::all_of(leaving, [&](int axis) {
            return Park(axis, other, view, next);
          })) {
        continue;
      }
      moved.insert(moved.end(), leaving.begin(), leaving.end());
      sharding = std::move(next);
    }
    MP_RETURN_IF_ERROR(leg.Add(kind, moved, tensor, sharding));
  }
  return leg;
}

// The first leg, the search's route, and the second leg backwards.
absl::StatusOr<Leg> Join(const Leg& first, const Leg& last,
                         const PlainView& view, const std::vector<Link>& links,
                         Budget& budget) {
  MP_ASSIGN_OR_RETURN(const ReshardTask task,
                      view.Task(first.end(), last.end(), links));
  BestRoute best = {WholeAxes(task.mesh), {}, false};
  if (task.source != task.target) {
    MP_ASSIGN_OR_RETURN(best, FindBestRoute(task, budget));
  }
  const ReshardTask split = SplitTask(task, best.factoring);
  const Mesh mesh = view.SplitMesh(best.factoring);
  const std::vector<AxisList> sub_axes = SubAxes(first.start.mesh(), mesh);

  MP_ASSIGN_OR_RETURN(Layout start, OnSplitMesh(first.start, mesh));
  Leg whole = {std::move(start)};
  const auto add = [&](StepKind kind, const AxisList& axes,
                       const Layout& after) -> absl::Status {
    AxisList parts;
    for (const int axis : axes) {
      parts.insert(parts.end(), sub_axes[axis].begin(), sub_axes[axis].end());
    }
    MP_ASSIGN_OR_RETURN(const Layout fine, OnSplitMesh(after, mesh));
    // What is added up only to be sliced is scattered at once.
    if (kind == StepKind::kSlice && !whole.steps.empty() &&
        whole.steps.back().kind == StepKind::kAllReduce &&
        whole.steps.back().axes == parts) {
      whole.steps.pop_back();
      kind = StepKind::kReduceScatter;
    }
    return whole.Add(kind, parts, fine.tensor(), fine.sharding());
  };
  for (const PlannedStep& step : first.steps) {
    MP_RETURN_IF_ERROR(add(step.kind, step.axes, step.after));
  }
  // A permute pairs the axes before and after it by their order, so the layout
  // before it has to be spelled as the view spells it.
  MP_ASSIGN_OR_RETURN(Layout entry, view.Fold(mesh, split.source));
  (whole.steps.empty() ? whole.start : whole.steps.back().after) =
      std::move(entry);
  const std::vector<AxisList> axes = AxesOfRoute(split, best.route);
  for (size_t i = 0; i < best.route.size(); ++i) {
    MP_ASSIGN_OR_RETURN(Layout after, view.Fold(mesh, best.route[i].after));
    whole.steps.push_back({best.route[i].kind, axes[i], std::move(after), 0});
  }
  for (size_t i = last.steps.size(); i-- > 0;) {
    MP_RETURN_IF_ERROR(add(Undoing(last.steps[i].kind), last.steps[i].axes,
                           i == 0 ? last.start : last.steps[i - 1].after));
  }
  return whole;
}

std::vector<Link> SplitLinks(const std::vector<Link>& links, const Mesh& coarse,
                             const Mesh& fine) {
  std::vector<Link> split;
  const std::vector<AxisList> sub_axes = SubAxes(coarse, fine);
  for (size_t axis = 0; axis < links.size(); ++axis) {
    split.insert(split.end(), sub_axes[axis].size(), links[axis]);
  }
  return split;
}

// Adopts the target's device order by a permute of the smallest shards.
absl::Status Reorder(const Mesh& target_order, Leg& leg) {
  MP_ASSIGN_OR_RETURN(const Mesh mesh, Mesh::Create(leg.start.mesh().axes(),
                                                    target_order.listed_ids()));
  size_t place = 0;
  const Layout* smallest = &leg.start;
  for (size_t i = 0; i < leg.steps.size(); ++i) {
    if (leg.steps[i].after.LocalBytes() >= smallest->LocalBytes()) continue;
    smallest = &leg.steps[i].after;
    place = i + 1;
  }
  leg.steps.insert(leg.steps.begin() + place,
                   {StepKind::kPermute, AxesInUse(mesh), *smallest, 0});
  for (PlannedStep& step : std::span(leg.steps).subspan(place)) {
    MP_ASSIGN_OR_RETURN(step.after, Layout::Create(mesh, step.after.tensor(),
                                                   step.after.sharding()));
  }
  return absl::OkStatus();
}

ReshardPlan Priced(Leg leg, std::vector<Link> links) {
  ReshardPlan plan = {.start = leg.start,
                      .steps = std::move(leg.steps),
                      .peak_bytes = leg.start.LocalBytes()};
  const Mesh& mesh = plan.start.mesh();
  const ReshardTask network = {
      mesh, plan.start.tensor(), {}, {}, std::move(links)};
  ReceivedBytes total(mesh.device_count());
  int64_t before = plan.peak_bytes;
  for (PlannedStep& step : plan.steps) {
    const int64_t after = step.after.LocalBytes();
    // Given sizes may make one shard far larger after an all-to-all than
    // before.
    const int64_t bytes =
        step.kind == StepKind::kAllToAll ? std::max(before, after) : before;
    ReceivedBytes own(mesh.device_count());
    for (ReceivedBytes* sum : {&total, &own}) {
      sum->Add(step.kind, mesh.SizeOf(step.axes), bytes);
    }
    step.received_bytes = own.RoundedUp();
    if (!network.links.empty()) {
      plan.seconds += StepCost(network, step.kind, step.axes, bytes);
    }
    plan.peak_bytes = std::max(plan.peak_bytes, before = after);
  }
  plan.received_bytes = total.RoundedUp();
  plan.optimal = plan.received_bytes == 0;
  return plan;
}

}  // namespace

absl::StatusOr<ReshardPlan> PlanStrided(const Layout& source,
                                        const Layout& target,
                                        const std::vector<Link>& links,
                                        Budget& budget) {
  MP_ASSIGN_OR_RETURN(const Layout bare_source, Bare(source, source.mesh()));
  MP_ASSIGN_OR_RETURN(const Layout bare_target, Bare(target, source.mesh()));
  const auto ends = PlainView::SplitAxes(bare_source, bare_target);
  Leg first = {ends.first};
  Leg last = {ends.second};
  const PlainView at_ends(first.start, last.start);
  MP_RETURN_IF_ERROR(AdoptCuts(last.start, at_ends, first));
  MP_RETURN_IF_ERROR(AdoptCuts(first.start, at_ends, last));

  const PlainView view(first.end(), last.end());
  const auto ways_to_clear =
      [&](const Leg& leg,
          const Layout& other) -> absl::StatusOr<std::vector<Leg>> {
    MP_ASSIGN_OR_RETURN(Leg gathered,
                        Cleared(leg, other, view, /*park=*/false));
    MP_ASSIGN_OR_RETURN(Leg parked, Cleared(leg, other, view, /*park=*/true));
    if (parked.end().sharding() == gathered.end().sharding()) {
      return std::vector{std::move(gathered)};
    }
    return std::vector{std::move(gathered), std::move(parked)};
  };
  MP_ASSIGN_OR_RETURN(const auto firsts, ways_to_clear(first, last.end()));
  MP_ASSIGN_OR_RETURN(const auto lasts, ways_to_clear(last, first.end()));

  // Memory beyond the larger end counts before time and bytes do.
  const int64_t larger_end = std::max(source.LocalBytes(), target.LocalBytes());
  const auto rank = [&](const ReshardPlan& plan) {
    return std::tuple(std::max(plan.peak_bytes, larger_end), plan.seconds,
                      plan.received_bytes, plan.steps.size());
  };
  const Mesh& mesh = source.mesh();
  std::optional<ReshardPlan> best;
  for (const Leg& from : firsts) {
    for (const Leg& to : lasts) {
      const Budget::Scope scope(budget);
      MP_ASSIGN_OR_RETURN(
          Leg whole, Join(from, to, view,
                          SplitLinks(links, mesh, from.start.mesh()), budget));
      if (!mesh.SameDeviceOrder(target.mesh())) {
        MP_RETURN_IF_ERROR(Reorder(target.mesh(), whole));
      }
      std::vector<Link> split = SplitLinks(links, mesh, whole.start.mesh());
      ReshardPlan plan = Priced(std::move(whole), std::move(split));
      if (!best || rank(plan) < rank(*best)) best = std::move(plan);
    }
  }
  return std::move(best).value();
}

}  // namespace meshplan::reshard
