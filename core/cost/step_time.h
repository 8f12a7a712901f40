#ifndef MESHPLAN_CORE_COST_STEP_TIME_H_
#define MESHPLAN_CORE_COST_STEP_TIME_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "core/cost/calibration.h"
#include "core/cost/lowering.h"
#include "core/cost/network.h"
#include "core/training/execution.h"
#include "core/training/job.h"
#include "core/training/pipeline.h"

namespace meshplan::cost {

// Seconds, by what they are spent on.
struct Seconds {
  double compute = 0;
  double communication = 0;  // What compute does not hide.
  double bubble = 0;
  double overhead = 0;  // The device waits for the host or the allocator.

  double total() const { return compute + communication + bubble + overhead; }
};

// Its arguments must outlive it.
class TimeModel {
 public:
  TimeModel(const training::Job& job, const LoweredModel& lowered,
            const Groups& groups, const AxisSlowdowns& slowdowns,
            const Calibration& calibration);

  // The forward and backward of one micro-batch on one stage.
  Seconds MicroBatch(const training::Pipeline& pipeline, int64_t stage) const;

  // `pressure` is that of MemoryModel::Worst.
  Seconds Step(const training::Pipeline& pipeline, double pressure) const;

  // No step of so many micro-batches and virtual stages is shorter, whatever
  // its ZeRO stage, its replicas and its split of the layers.
  double MinStep(int64_t micro_batches, int64_t virtual_stages) const;

  // One micro-batch in all layers.
  const Seconds& all_layers() const { return all_layers_; }

 private:
  Seconds Layer(const LoweredBlock& layer) const;
  double MatmulSeconds(double flops) const;
  double MemorySeconds(double bytes) const;
  // Gathers or sums so many bytes of each parameter over ZeRO's shards.
  double ShardRing(ParameterCount count, double bytes_each,
                   double collectives) const;
  // What follows the last micro-batch, which took `micro_batch` seconds.
  Seconds Tail(const training::Pipeline& pipeline, int64_t stage,
               double micro_batch) const;

  const training::Job& job_;
  const training::Parallelism& p_;
  const LoweredModel& lowered_;
  const Calibration& calibration_;
  const training::Kernels kernels_;
  const training::Runtime runtime_;
  const GroupCost tp_, cp_, shards_, replicas_, pp_, ep_, expert_shards_;
  const double tokens_;
  // One micro-batch's hidden states, whole.
  const double hidden_bytes_;
  // The share of a layer's forward that runs twice.
  const double repeated_;
  // Forwards and backwards of a layer that the host launches, over the usual 3.
  const double launches_;
  const double host_seconds_per_layer_;
  absl::InlinedVector<Seconds, 4> layers_;  // By kind.
  Seconds all_layers_;
};

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_STEP_TIME_H_
