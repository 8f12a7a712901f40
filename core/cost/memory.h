#ifndef MESHPLAN_CORE_COST_MEMORY_H_
#define MESHPLAN_CORE_COST_MEMORY_H_

#include <cstdint>

#include "core/cost/calibration.h"
#include "core/cost/lowering.h"
#include "core/hardware/accelerator.h"
#include "core/training/execution.h"
#include "core/training/job.h"
#include "core/training/pipeline.h"

namespace meshplan::cost {

// Better ones first.
enum class Fit { kYes, kMarginal, kNo };

// The bytes on one device of a stage.
struct StageMemory {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double activations = 0;
  double logits = 0;
  double buffers = 0;
  double overhead = 0;
  double cache = 0;  // What the allocator gives back when it must.

  double needed() const {
    return weights + gradients + optimizer + activations + logits + buffers +
           overhead;
  }
  double peak() const { return needed() + cache; }
};

// The device's memory, less the CUDA context and NCCL's own.
int64_t UsableBytes(const hardware::Capacities& device);

// Its arguments must outlive it.
class MemoryModel {
 public:
  MemoryModel(const training::Job& job, const LoweredModel& lowered,
              const training::Pipeline& pipeline,
              const Calibration& calibration);

  StageMemory OnStage(int64_t stage) const;

  struct Worst {
    double needed = 0;
    double peak = 0;
    Fit fit = Fit::kYes;
    // From 0 within the margin of kYes, to 1 when memory is full.
    double pressure = 0;
  };
  Worst OnWorstStage() const;

  // Whether one micro-batch's activations alone are too much, however the
  // layers are spread over the stages.
  static bool ActivationsOverflow(const training::Job& job,
                                  const LoweredModel& lowered);

 private:
  // Chunks whose forward has run, and whose backward has not.
  double InFlight(int64_t stage) const;
  void AddState(ParameterCount count, StageMemory& memory) const;
  double Logits(int64_t stage) const;

  const training::Job& job_;
  const training::Parallelism& p_;
  const LoweredModel& lowered_;
  const training::Pipeline& pipeline_;
  const Calibration& calibration_;
  const training::Runtime runtime_;
  const double logit_bytes_;
  const double tokens_;
  const int64_t micro_batches_;
  const double dense_share_;
  const double expert_share_;
};

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_MEMORY_H_
