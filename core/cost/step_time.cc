#include "core/cost/step_time.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/cost/calibration.h"
#include "core/cost/lowering.h"
#include "core/cost/network.h"
#include "core/hardware/accelerator.h"
#include "core/training/execution.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/pipeline.h"

namespace meshplan::cost {
namespace {

using training::Pipeline;
using training::Recompute;

// FlashAttention 2 reaches 328 of an H100's 989 TFLOP/s.
constexpr double kFusedAttentionEfficiency = 0.33;

double RepeatedShare(Recompute recompute, const training::Kernels& kernels) {
  if (recompute == Recompute::kFull) return 1;
  return recompute == Recompute::kSelective &&
                 kernels.selective ==
                     training::Kernels::Selective::kEverySecondProduct
             ? 0.5
             : 0;
}

}  // namespace

TimeModel::TimeModel(const training::Job& job, const LoweredModel& lowered,
                     const Groups& groups, const AxisSlowdowns& slowdowns,
                     const Calibration& calibration)
    : job_(job),
      p_(job.parallelism()),
      lowered_(lowered),
      calibration_(calibration),
      kernels_(job.framework().KernelsOf(job)),
      runtime_(job.framework().RuntimeOf(job)),
      tp_(job, groups, slowdowns, {kTp}, calibration),
      cp_(job, groups, slowdowns, {kCp}, calibration),
      shards_(job, groups, slowdowns, {kDpShard, kCp}, calibration),
      replicas_(job, groups, slowdowns, {kDpReplicate}, calibration),
      pp_(job, groups, slowdowns, {kPp}, calibration),
      ep_(job, groups, slowdowns, {kEp}, calibration),
      expert_shards_(job, groups, slowdowns, {kExpertDp}, calibration),
      tokens_(job.tokens()),
      hidden_bytes_(2 * tokens_ * job.model().architecture().hidden.size()),
      repeated_(RepeatedShare(p_.recompute, kernels_)),
      launches_(repeated_ > 0 ? 4.0 / 3 : 1),
      host_seconds_per_layer_(launches_ * calibration.launch_seconds +
                              runtime_.stalls * calibration.stall_seconds) {
  for (const LoweredBlock& layer : lowered.layers) {
    layers_.push_back(Layer(layer));
    all_layers_.compute += layer.copies * layers_.back().compute;
    all_layers_.communication += layer.copies * layers_.back().communication;
  }
}

double TimeModel::MatmulSeconds(double flops) const {
  const double capability = job_.cluster().accelerator->compute_capability;
  const double best =
      capability > 0 && capability < hardware::Accelerator::kHopper
          ? calibration_.ampere_efficiency
          : calibration_.hopper_efficiency;
  return flops / (job_.cluster().device.flops * best) *
         (1 + calibration_.half_speed_width /
                  job_.model().architecture().hidden.size());
}

double TimeModel::MemorySeconds(double bytes) const {
  return bytes / job_.cluster().device.memory_bandwidth;
}

Seconds TimeModel::Layer(const LoweredBlock& layer) const {
  const bool full = p_.recompute == Recompute::kFull;
  const bool fused =
      job_.training().attention == training::AttentionKernel::kFused;

  // A backward costs two forwards. A fused kernel skips what the causal mask
  // hides.
  const double attention_passes =
      3 + (full || (!fused && p_.recompute == Recompute::kSelective));
  const double attention =
      attention_passes * tokens_ *
      (fused ? layer.visible_attention_flops /
                   (job_.cluster().device.flops * kFusedAttentionEfficiency)
             : MatmulSeconds(layer.attention_flops));
  Seconds seconds;
  seconds.compute =
      attention +
      MatmulSeconds((3 + repeated_) * tokens_ * layer.product_flops) +
      MemorySeconds(calibration_.activation_passes * tokens_ *
                    (launches_ * layer.saved_bytes +
                     attention_passes / 3 * layer.score_bytes));

  // The backward has the forward's collectives, reversed.
  const double passes = 2 + full;
  const double regathers = kernels_.regathers_inputs && p_.sequence_parallel;
  seconds.communication = tp_.Ring(
      tokens_ * (passes * layer.tp_bytes + regathers * layer.tp_gathered_bytes),
      passes * layer.tp_collectives + regathers * layer.tp_gathers);
  // Keys and values go round the cp ring while attention runs, but each step
  // has a fixed cost.
  const double kv_bytes = tokens_ * p_.cp * layer.kv_bytes;
  seconds.communication +=
      std::max(0.0, cp_.Ring(attention_passes * kv_bytes, 0) - attention) +
      attention_passes * (p_.cp - 1) * calibration_.collective_seconds;
  seconds.communication += ep_.AllToAll(passes * tokens_ * layer.ep_bytes,
                                        passes * layer.ep_collectives);
  return seconds;
}

double TimeModel::ShardRing(ParameterCount count, double bytes_each,
                            double collectives) const {
  return shards_.Ring(bytes_each * count.dense, collectives) +
         (count.expert > 0
              ? expert_shards_.Ring(bytes_each * count.expert, collectives)
              : 0);
}

Seconds TimeModel::MicroBatch(const Pipeline& pipeline, int64_t stage) const {
  const auto& [layers, layers_of_kind] = pipeline.stages[stage];
  const ParameterCount count = lowered_.ParametersOn(pipeline, stage);
  const bool head = stage == pipeline.head_stage;
  const double end_rings = 2 * (stage == 0) + 2 * head;
  Seconds seconds;
  for (size_t kind = 0; kind < layers_.size(); ++kind) {
    seconds.compute += layers_of_kind[kind] * layers_[kind].compute;
    seconds.communication += layers_of_kind[kind] * layers_[kind].communication;
  }
  seconds.communication += tp_.Ring(end_rings * hidden_bytes_, end_rings);
  if (head) {
    // The loss goes through a bfloat16 logit, its gradient and a float32 copy.
    seconds.compute += MatmulSeconds(3 * tokens_ * lowered_.head_flops) +
                       MemorySeconds(calibration_.activation_passes * 8 *
                                     tokens_ * lowered_.logits);
  }
  // It reads a bfloat16 gradient, and reads and writes the float32 sum.
  if (runtime_.accumulates_apart) {
    seconds.compute += MemorySeconds(10 * count.total());
  }

  // ZeRO 3 gathers the weights for the forward and again for the backward.
  const double streamed =
      (runtime_.reduces_each_micro_batch ? runtime_.gradients.bytes : 0) +
      (p_.zero_stage == 3 ? 4 : 0);
  if (streamed > 0) {
    seconds.communication += std::max(
        0.0, ShardRing(count, streamed, layers * (p_.zero_stage == 3 ? 3 : 1)) -
                 seconds.total());
  }
  seconds.overhead =
      std::max(0.0, layers * host_seconds_per_layer_ - seconds.total());
  seconds.communication +=
      pp_.Send(2 * p_.virtual_stages * hidden_bytes_ / p_.tp);
  return seconds;
}

Seconds TimeModel::Tail(const Pipeline& pipeline, int64_t stage,
                        double micro_batch) const {
  const int64_t layers = pipeline.stages[stage].layer_count;
  const ParameterCount count = lowered_.ParametersOn(pipeline, stage);
  const double gradient = runtime_.gradients.bytes;
  const int64_t zero = p_.zero_stage;
  const double owned = zero == 0 ? count.total()
                                 : count.dense / job_.state_shards() +
                                       count.expert / job_.expert_dp();
  Seconds seconds;
  seconds.compute = MemorySeconds(calibration_.optimizer_traffic_bytes * owned);
  if (runtime_.reduces_after_backward) {
    seconds.communication = ShardRing(count, 2 * gradient + 2, 2 + layers);
  } else {
    const double bytes =
        zero == 0 ? 2 * gradient
                  : (runtime_.reduces_each_micro_batch ? 0 : gradient) +
                        (zero < 3 ? 2 : 0);
    const double sum =
        ShardRing(count, bytes, 2) + replicas_.Ring(2 * gradient * owned, 2);
    // The last layer's share has no backward left to hide behind.
    seconds.communication =
        std::max(sum / std::max<int64_t>(layers, 1),
                 sum - calibration_.overlap_share * micro_batch);
  }
  if (lowered_.tied && pipeline.head_stage > 0) {
    seconds.communication += pp_.Send(gradient * lowered_.embedding);
  }
  return seconds;
}

Seconds TimeModel::Step(const Pipeline& pipeline, double pressure) const {
  Seconds slowest;
  Seconds tail;
  double all_stages = 0;
  for (const auto [stage, copies] : pipeline.distinct_stages) {
    const Seconds micro_batch = MicroBatch(pipeline, stage);
    all_stages += copies * micro_batch.total();
    if (micro_batch.total() > slowest.total()) slowest = micro_batch;
    if (const Seconds own = Tail(pipeline, stage, micro_batch.total());
        own.total() > tail.total()) {
      tail = own;
    }
  }
  const double count = job_.micro_batches();
  Seconds step = {
      .compute = count * slowest.compute + tail.compute,
      .communication = count * slowest.communication + tail.communication,
      .bubble = (all_stages - slowest.total()) / p_.virtual_stages,
      .overhead = count * slowest.overhead};
  step.overhead += pressure * calibration_.full_memory_slowdown * step.total();
  return step;
}

double TimeModel::MinStep(int64_t micro_batches, int64_t virtual_stages) const {
  const double all_stages = std::max(
      all_layers_.total(), job_.layer_count() * host_seconds_per_layer_);
  return all_stages * (micro_batches + (p_.pp - 1.0) / virtual_stages) / p_.pp;
}

}  // namespace meshplan::cost
