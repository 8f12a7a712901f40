#include "core/cost/memory.h"

#include <algorithm>

namespace meshplan::cost {
namespace {

// The largest peak measured on an H100 leaves 2.2 GiB of it unused.
constexpr int64_t kRuntimeBytes = int64_t{2} << 30;
// docs/figures.md has the errors that these two rest on.
constexpr double kYesMargin = 0.10;
constexpr double kNoMargin = 0.05;

}  // namespace

int64_t UsableBytes(const hardware::Capacities& device) {
  return device.memory_bytes - kRuntimeBytes;
}

MemoryModel::MemoryModel(const training::Job& job, const LoweredModel& lowered,
                         const training::Pipeline& pipeline,
                         const Calibration& calibration)
    : job_(job),
      p_(job.parallelism()),
      lowered_(lowered),
      pipeline_(pipeline),
      calibration_(calibration),
      runtime_(job.framework().RuntimeOf(job)),
      logit_bytes_(job.framework().KernelsOf(job).logit_bytes),
      tokens_(job.tokens()),
      micro_batches_(job.micro_batches()),
      dense_share_(1.0 / job.state_shards()),
      expert_share_(1.0 / job.expert_dp()) {}

bool MemoryModel::ActivationsOverflow(const training::Job& job,
                                      const LoweredModel& lowered) {
  const double kept =
      std::ranges::min(lowered.layers, {}, &LoweredBlock::kept_bytes)
          .kept_bytes;
  return job.tokens() * kept * job.layer_count() / job.parallelism().pp >
         UsableBytes(job.cluster().device) * (1 + kNoMargin);
}

double MemoryModel::InFlight(int64_t stage) const {
  const int64_t later = p_.pp - stage - 1;
  const int64_t v = p_.virtual_stages;
  return std::min(1 + (v == 1 ? later : 2 * later + (v - 1) * p_.pp),
                  micro_batches_ * v);
}

void MemoryModel::AddState(ParameterCount count, StageMemory& memory) const {
  const double all = count.total();
  const double shard =
      count.dense * dense_share_ + count.expert * expert_share_;
  const auto bytes = [&](training::StateKind kind) {
    return kind.bytes * (kind.sharded ? shard : all);
  };
  const double layer = lowered_.LargestLayer();
  memory.weights = bytes(runtime_.weights);
  memory.gradients = bytes(runtime_.gradients);
  memory.optimizer = bytes({4.0 * (job_.training().optimizer->moments.size() +
                                   runtime_.master_weights),
                            runtime_.optimizer_sharded});
  memory.buffers +=
      runtime_.stage_buffer_bytes * all + runtime_.layer_buffer_bytes * layer +
      runtime_.embedding_buffer_bytes * lowered_.embedding +
      runtime_.largest_unit_buffer_bytes * std::max(lowered_.embedding, layer);
}

double MemoryModel::Logits(int64_t stage) const {
  const int64_t head = pipeline_.head_stage;
  const double count = tokens_ * lowered_.logits;
  if (head == p_.pp - 1) return stage != head ? 0 : count * logit_bytes_;
  // The cast and the loss are on the stage after the head.
  if (stage == head) return count * 2 * InFlight(stage);
  return stage == head + 1 ? count * (4 + 4 * InFlight(stage)) : 0;
}

StageMemory MemoryModel::OnStage(int64_t stage) const {
  StageMemory memory;
  const double in_flight = InFlight(stage);
  AddState(lowered_.ParametersOn(pipeline_, stage), memory);
  double recomputed = 0;
  for (size_t kind = 0; kind < lowered_.layers.size(); ++kind) {
    const LoweredBlock& layer = lowered_.layers[kind];
    const int64_t count = pipeline_.stages[stage].layers_of_kind[kind];
    if (count == 0) continue;
    memory.activations +=
        count * tokens_ * layer.kept_bytes * in_flight / p_.virtual_stages;
    recomputed = std::max(
        recomputed, layer.saved_bytes + layer.score_bytes - layer.kept_bytes);
  }
  memory.logits = Logits(stage);
  memory.buffers += tokens_ * recomputed;
  const double hidden = 2 * tokens_ * job_.model().architecture().hidden.size();
  // Whole hidden states and their gradients, around tp's collectives.
  if (p_.tp > 1) {
    memory.buffers += hidden * (runtime_.holds_tp_buffers ? in_flight : 4);
  }
  memory.overhead = calibration_.activation_slack * memory.activations +
                    calibration_.workspace_bytes;
  if (runtime_.caches_inputs) {
    memory.cache =
        std::clamp(UsableBytes(job_.cluster().device) - memory.needed(), 0.0,
                   calibration_.cached_inputs * hidden);
  }
  return memory;
}

MemoryModel::Worst MemoryModel::OnWorstStage() const {
  Worst worst;
  for (const auto [stage, copies] : pipeline_.distinct_stages) {
    const StageMemory memory = OnStage(stage);
    worst.needed = std::max(worst.needed, memory.needed());
    worst.peak = std::max(worst.peak, memory.peak());
  }
  const double usable = UsableBytes(job_.cluster().device);
  const double safe = usable / (1 + kYesMargin);
  worst.fit = worst.peak <= safe                         ? Fit::kYes
              : worst.needed <= usable * (1 + kNoMargin) ? Fit::kMarginal
                                                         : Fit::kNo;
  worst.pressure =
      std::clamp((worst.needed - safe) / (usable - safe), 0.0, 1.0);
  return worst;
}

}  // namespace meshplan::cost
