#include "service/replan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "core/base/budget.h"
#include "core/base/limits.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/cost/estimate.h"
#include "core/layout/layout.h"
#include "core/replan/replan.h"
#include "core/replan/state.h"
#include "core/search/leaderboard.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/rules.h"
#include "meshplan/v1/jobs.pb.h"
#include "meshplan/v1/placement.pb.h"
#include "meshplan/v1/transfer.pb.h"
#include "meshplan/v1/types.pb.h"
#include "service/call.h"
#include "service/conversion.h"
#include "service/job_reading.h"
#include "service/job_writing.h"
#include "service/pager.h"
#include "service/topology_conversion.h"

namespace meshplan::handlers {
namespace {

using replan::Replanner;
using replan::StateKind;
using training::Job;

constexpr Limit kTransferBytes = {
    "fixed: it must fit on one page; leave out with_transfer", kPageBytes, ""};

absl::Status WriteChange(const Replanner& replanner, const Job& next,
                         StateKind kind, Budget& budget, v1::StateChange& out) {
  MP_ASSIGN_OR_RETURN(const Replanner::StateChange change,
                      replanner.ChangeOf(next, kind, budget));
  out.set_kept_bytes(change.kept_bytes);
  out.set_moved_bytes(change.moved_bytes);
  out.set_checkpoint_bytes(change.checkpoint_bytes);
  return absl::OkStatus();
}

absl::Status WriteReplan(const v1::ReplanJobRequest& request,
                         const Job& running, const Replanner& replanner,
                         const Job& next, Budget& budget, v1::Plan& plan) {
  MP_ASSIGN_OR_RETURN(cost::Estimate estimate,
                      replanner.EstimateOf(next, budget));
  training::Launch launch = LaunchOf(next);
  if (!NeedsOwnLauncher(next)) {
    next.framework().PrepareResume(
        running, next, request.plan().format_version() != kFirstPlanFormat,
        launch, estimate.caveats, estimate.doubts);
  }
  MP_RETURN_IF_ERROR(WritePlan(next, estimate, launch, budget, plan));
  plan.set_max_node_count(request.has_max_node_count()
                              ? request.max_node_count()
                              : std::max({request.plan().max_node_count(),
                                          running.cluster().node_count,
                                          next.cluster().node_count}));
  const Replanner::Assignment assignment = replanner.AssignNodes(next);
  for (const int64_t node : assignment.nodes) {
    plan.add_nodes(replanner.names()[node]);
  }
  for (const int64_t node : assignment.idle) {
    plan.add_idle_nodes(replanner.names()[node]);
  }
  WritePlacedLevels(replanner.topology(), plan);
  MP_RETURN_IF_ERROR(WriteChange(replanner, next, StateKind::kWeights, budget,
                                 *plan.mutable_weights()));
  return WriteChange(replanner, next, StateKind::kOptimizer, budget,
                     *plan.mutable_optimizer());
}

absl::Status WriteTransfer(const Replanner& replanner, const Job& next,
                           Budget& budget, v1::PlanTransferRequest& out) {
  Fill(out.mutable_lost_device_ids(), replanner.lost_device_ids());
  for (const StateKind kind : {StateKind::kWeights, StateKind::kOptimizer}) {
    MP_ASSIGN_OR_RETURN(const Replanner::Moves moves,
                        replanner.MovesOf(next, kind, budget));
    // The copies of a mesh share its axes.
    std::map<const void*, int> mesh_indices;
    const auto write = [&](const Layout& layout, v1::Layout& side) {
      WriteLayoutWithoutMesh(layout, side);
      const auto [known, is_new] =
          mesh_indices.emplace(&layout.mesh().axes(), out.meshes_size());
      if (is_new) WriteMesh(layout.mesh(), *out.add_meshes());
      return known->second;
    };
    for (size_t i = 0; i < moves.tensors.size(); ++i) {
      for (const std::string& name : moves.names[i]) {
        MP_RETURN_IF_ERROR(budget.Reserve(1, 1024));
        MP_RETURN_IF_ERROR(budget.Spend(1500));
        v1::TensorMove& move = *out.add_tensors();
        move.set_name(name);
        move.set_source_mesh(
            write(moves.tensors[i].source, *move.mutable_source()));
        move.set_target_mesh(
            write(moves.tensors[i].target, *move.mutable_target()));
      }
    }
  }
  return kTransferBytes.Check("bytes of the transfer request",
                              out.ByteSizeLong());
}

}  // namespace

absl::Status ReplanJob(const v1::ReplanJobRequest& request, Call& call,
                       v1::ReplanJobResponse& response) {
  MP_ASSIGN_OR_RETURN(
      const Job running,
      ReadPlan(request.plan(), request.model(), call.catalog, call.budget));
  MP_ASSIGN_OR_RETURN(const int64_t count, ReadMaxPlans(request));
  MP_ASSIGN_OR_RETURN(const training::Pins pins, ReadPins(request.pinned()));
  if (!request.pinned().axis_order().empty()) {
    return InvalidArgument(
        "pinned.axis_order: is always the running plan's; leave it out");
  }
  replan::NodeSet nodes = {
      ToVector(request.plan().nodes()), ToVector(request.plan().idle_nodes()),
      ToVector(request.failed_nodes()), ToVector(request.spare_nodes()),
      request.plan().max_node_count()};
  MP_ASSIGN_OR_RETURN(nodes.network,
                      request.has_topology()
                          ? ReadTopology(request.topology(), call.budget)
                          : ReadPlacedLevels(request.plan(), call.budget));
  MP_ASSIGN_OR_RETURN(
      const Replanner replanner,
      Replanner::Create(running, std::move(nodes), call.budget));
  const replan::ReplanOptions options = {
      IfSet(request.has_min_batch_size(), request.min_batch_size()),
      IfSet(request.has_max_batch_size(), request.max_batch_size()),
      IfSet(request.has_max_node_count(), request.max_node_count()), pins};
  MP_ASSIGN_OR_RETURN(const search::Ranking ranking,
                      replanner.Rank(options, count, call.budget));
  for (const Job& job : ranking.jobs) MP_RETURN_IF_ERROR(CheckPlacedSize(job));

  v1::PlanTransferRequest transfer;
  const bool with_transfer = request.with_transfer() && !ranking.jobs.empty();
  if (with_transfer) {
    MP_RETURN_IF_ERROR(
        WriteTransfer(replanner, ranking.jobs[0], call.budget, transfer));
  }
  const int64_t ranked = ItemCount(ranking);
  const int64_t names_bytes =
      NamesBytes(replanner.names()) +
      replanner.topology().top() * (300 + 3 * std::ssize(replanner.names()));
  return call.pager.Fill(
      ranked + with_transfer,
      [&](int64_t index) -> int64_t {
        return index < ranked
                   ? ItemBytes(ranking, index) +
                         (index < std::ssize(ranking.jobs) ? names_bytes : 0)
                   : transfer.ByteSizeLong();
      },
      [&](int64_t index) {
        if (index < std::ssize(ranking.jobs)) {
          return WriteReplan(request, running, replanner, ranking.jobs[index],
                             call.budget, *response.add_plans());
        }
        if (index < ranked) {
          WriteRejection(ranking, index, *response.add_rejections());
        } else {
          response.mutable_transfer()->Swap(&transfer);
        }
        return absl::OkStatus();
      });
}

}  // namespace meshplan::handlers
