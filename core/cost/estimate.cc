#include "core/cost/estimate.h"

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/cost/calibration.h"
#include "core/cost/lowering.h"
#include "core/cost/memory.h"
#include "core/cost/network.h"
#include "core/cost/step_time.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/pipeline.h"
#include "core/training/rules.h"

namespace meshplan::cost {
namespace {

void AddCaveats(const training::Job& job, Violations& caveats) {
  const training::Parallelism& p = job.parallelism();
  caveats = job.model().caveats();
  if (!job.model().architecture().towers.empty()) {
    caveats.Add("TEXT_ONLY", "model",
                "the batches are taken to have no images or sound: the towers' "
                "state is counted, whole on the first stage, but not their "
                "activations or their time");
  }
  if (!training::ShipsFamily(job)) {
    caveats.Add("MODEL_NOT_SHIPPED", "model", job.traits().name, " ships no ",
                job.model().model_type(), " model; bring your own code for it");
  }
  job.framework().AddCaveats(job, caveats);

  const auto unmeasured = [&](bool applies, const char* field,
                              const auto&... what) {
    if (applies) caveats.Add("UNMEASURED", field, what...);
  };
  unmeasured(
      job.has_experts(), "model",
      "no run with experts was measured; routing is taken to be balanced");
  unmeasured(job.device_count() > 512, "cluster.node_count",
             "no fitted run had over 512 devices");
  unmeasured(p.cp > 1, "parallelism.cp", "no fitted run had cp");
  unmeasured(p.zero_stage > 1, "parallelism.zero_stage",
             "no fitted run had ZeRO 2 or 3");
  unmeasured(p.dp_replicate > 1, "parallelism.dp_replicate",
             "no fitted run had replicas of a sharded state");
}

}  // namespace

absl::StatusOr<Estimate> EstimateJob(
    const training::Job& job, Budget& budget,
    const std::optional<AxisSlowdowns>& slowdowns) {
  const training::Parallelism& p = job.parallelism();
  // What it gives is small beside what the caller then writes.
  const Budget::Scope scope(budget);
  MP_RETURN_IF_ERROR(
      budget.Reserve(p.pp * p.virtual_stages, 4 * sizeof(Estimate::Stage)));
  MP_RETURN_IF_ERROR(budget.Spend(10'000 + 300 * p.pp * p.virtual_stages +
                                  20 * job.layer_count()));
  Lowerer lowerer;
  MP_ASSIGN_OR_RETURN(const LoweredModel* lowered, lowerer.Lower(job, budget));
  const Calibration& calibration = Calibration::BuiltIn();
  const training::Pipeline pipeline(job);
  const Groups groups(job);
  const MemoryModel memory(job, *lowered, pipeline, calibration);
  const TimeModel time(job, *lowered, groups,
                       slowdowns.value_or(groups.flat_slowdowns), calibration);
  Estimate estimate;
  CheckRules(job, estimate.violations);
  job.framework().AddDoubts(job, estimate.doubts);
  AddCaveats(job, estimate.caveats);
  estimate.memory = memory.OnWorstStage();
  if (estimate.memory.peak >= 9e18) {
    return InvalidArgument(
        "training.sequence_length, parallelism.micro_batch_size: a device "
        "would hold ",
        estimate.memory.peak, " bytes, which overflows 64 bits");
  }
  estimate.step = time.Step(pipeline, estimate.memory.pressure);
  estimate.flops_utilization =
      ModelFlopsPerToken(job) * job.training().sequence_length *
      job.training().global_batch_size /
      (estimate.step.total() * job.cluster().device.flops * p.dp * p.tp * p.pp *
       p.cp);
  for (int64_t stage = 0; stage < p.pp; ++stage) {
    estimate.stages.push_back({pipeline.stages[stage].layer_count,
                               memory.OnStage(stage),
                               time.MicroBatch(pipeline, stage)});
  }
  return estimate;
}

}  // namespace meshplan::cost
