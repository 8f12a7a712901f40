#include "service/reshard.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/layout/layout.h"
#include "core/layout/respell.h"
#include "core/layout/spec.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"
#include "core/reshard/permute.h"
#include "core/reshard/reshard.h"
#include "core/reshard/route.h"
#include "meshplan/v1/reshard.pb.h"
#include "service/call.h"
#include "service/conversion.h"
#include "service/pager.h"

namespace meshplan::handlers {
namespace {

constexpr v1::StepKind kKinds[] = {
    v1::STEP_KIND_SLICE,          v1::STEP_KIND_ALL_GATHER,
    v1::STEP_KIND_ALL_TO_ALL,     v1::STEP_KIND_PERMUTE,
    v1::STEP_KIND_REDUCE_SCATTER, v1::STEP_KIND_ALL_REDUCE};

// XLA's and Shardy's text may split the request's mesh in one way for the
// source and in another for the target. Puts both on the axes that suit both.
absl::Status ShareAxes(const v1::PlanReshardRequest& request, Layout& source,
                       Layout& target) {
  if (source.mesh().axes() == target.mesh().axes()) return absl::OkStatus();
  const std::vector<Axis> given = ReadAxes(request.source().mesh());
  if (given != ReadAxes(request.target().mesh())) return absl::OkStatus();
  std::vector<PositionDigit> digits = DigitsOfAxes(source.mesh());
  std::ranges::copy(DigitsOfAxes(target.mesh()), std::back_inserter(digits));
  MP_ASSIGN_OR_RETURN(const Mesh whole, Mesh::Create(given));
  std::ranges::copy(DigitsOfAxes(whole), std::back_inserter(digits));
  if (!FitOneMesh(digits)) return absl::OkStatus();
  const Mesh fine = MeshFor(whole, digits);
  for (Layout* end : {&source, &target}) {
    MP_ASSIGN_OR_RETURN(const Mesh own,
                        Mesh::Create(fine.axes(), end->mesh().listed_ids()));
    absl::StatusOr<Layout> split = OnSplitMesh(*end, own);
    if (!split.ok()) {
      return InvalidArgument(
          end == &source ? "source: " : "target: ", split.status().message(),
          ", as the other layout's spec needs; PlanTransfer moves between any "
          "axes");
    }
    *end = *std::move(split);
  }
  return absl::OkStatus();
}

void WriteStep(const Layout& before, const reshard::PlannedStep& step,
               const Mesh& source_order, v1::Step& out) {
  const Mesh& mesh = step.after.mesh();
  out.set_kind(kKinds[static_cast<int>(step.kind)]);
  Fill(out.mutable_axes(), mesh.NamesOf(step.axes));
  out.set_spec(FormatSpec(step.after));
  WriteParts(step.after.tensor().parts(), *out.mutable_parts());
  WritePartial(step.after, out);
  out.set_uneven(WriteUneven(step.after.uneven()));
  out.set_target_order(!mesh.SameDeviceOrder(source_order));
  Fill(out.mutable_local_shape(), step.after.LocalShape());
  out.set_local_bytes(step.after.LocalBytes());
  out.set_received_bytes(step.received_bytes);
  for (int axis : step.axes) {
    out.add_group_shape(mesh.size(axis));
    out.add_group_strides(mesh.stride(axis));
    if (step.kind == reshard::StepKind::kAllReduce ||
        step.kind == reshard::StepKind::kReduceScatter) {
      out.add_applied_reductions(
          WriteReduction(before.sharding().ReductionOf(axis)));
    }
  }
}

absl::Status WritePairs(const Layout& before, const Layout& after,
                        std::optional<int64_t> device, Budget& budget,
                        v1::Step& out) {
  const reshard::Permutation permutation(before, after);
  const auto add = [&](int64_t receiver) {
    const int64_t sender = permutation.SenderOf(receiver);
    if (sender == receiver) return;
    out.add_from_device_ids(sender);
    out.add_to_device_ids(receiver);
  };
  if (device) {
    add(*device);
    add(reshard::Permutation(after, before).SenderOf(*device));
    return absl::OkStatus();
  }
  MP_RETURN_IF_ERROR(
      budget.Reserve(after.mesh().device_count(), 4 * sizeof(int64_t)));
  for (int64_t position = 0; position < after.mesh().device_count();
       ++position) {
    MP_RETURN_IF_ERROR(budget.Spend(int64_t{15} * after.mesh().rank()));
    add(after.mesh().DeviceAt(position));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status PlanReshard(const v1::PlanReshardRequest& request, Call& call,
                         v1::PlanReshardResponse& response) {
  MP_ASSIGN_OR_RETURN(Layout source,
                      ReadLayout(request.source(), "source.", call.budget));
  MP_ASSIGN_OR_RETURN(Layout target,
                      ReadLayout(request.target(), "target.", call.budget));
  MP_RETURN_IF_ERROR(ShareAxes(request, source, target));
  const std::optional<int64_t> device =
      IfSet(request.has_device_id(), request.device_id());
  if (device) {
    MP_RETURN_IF_ERROR(source.mesh().PositionOf(*device, "device_id").status());
  }
  std::vector<reshard::AxisLink> links;
  for (const v1::Link& link : request.links()) {
    links.push_back(
        {link.axis(), {link.bytes_per_second(), link.latency_seconds()}});
  }
  MP_ASSIGN_OR_RETURN(const reshard::ReshardPlan plan,
                      reshard::PlanReshard(source, target, links, call.budget));

  const Mesh& mesh = plan.start.mesh();
  WriteMesh(mesh, *response.mutable_mesh());
  response.set_received_bytes(plan.received_bytes);
  response.set_peak_bytes(plan.peak_bytes);
  response.set_seconds(plan.seconds);
  response.set_optimal(plan.optimal);
  response.set_naive_received_bytes(plan.naive_received_bytes);
  response.set_naive_peak_bytes(plan.naive_peak_bytes);
  const int64_t permutes = std::ranges::count(
      plan.steps, reshard::StepKind::kPermute, &reshard::PlannedStep::kind);
  const int64_t id_lists = 2 * permutes + (mesh.listed_ids().empty() ? 0 : 1);
  response.set_pairs_omitted(
      permutes > 0 && !device &&
      SaturatingMul(mesh.device_count(), id_lists * DeviceIdBytes(mesh)) >
          kPageBytes);
  const Layout* before = &plan.start;
  for (const reshard::PlannedStep& step : plan.steps) {
    v1::Step& out = *response.add_steps();
    WriteStep(*before, step, mesh, out);
    if (step.kind == reshard::StepKind::kPermute && !response.pairs_omitted()) {
      MP_RETURN_IF_ERROR(
          WritePairs(*before, step.after, device, call.budget, out));
    }
    before = &step.after;
  }
  return absl::OkStatus();
}

}  // namespace meshplan::handlers
