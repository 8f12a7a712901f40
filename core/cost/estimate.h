#ifndef MESHPLAN_CORE_COST_ESTIMATE_H_
#define MESHPLAN_CORE_COST_ESTIMATE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/violations.h"
#include "core/cost/memory.h"
#include "core/cost/moments.h"
#include "core/cost/network.h"
#include "core/cost/step_time.h"
#include "core/training/job.h"

namespace meshplan::cost {

// What a scheduler should do with a job.
enum class Verdict { kAdmit, kRefuse, kUnsure };

struct Estimate {
  struct Stage {
    int64_t layers;
    StageMemory memory;
    double cached_bytes;
    Seconds micro_batch;
  };

  Verdict verdict() const {
    if (!violations.empty() || memory.fit == Fit::kNo) return Verdict::kRefuse;
    return doubts.empty() && memory.fit == Fit::kYes ? Verdict::kAdmit
                                                     : Verdict::kUnsure;
  }

  Violations violations;  // The framework's rules that the job breaks.
  Violations doubts;      // Why it may not run all the same.
  // What was assumed, and what no measurement backs.
  Violations caveats;
  MemoryVerdict memory;
  Seconds step;
  // Between them lie 9 runs of 10.
  double min_step_seconds = 0;
  double max_step_seconds = 0;
  // Of the model's own operations, without recomputed ones.
  double flops_utilization = 0;
  std::vector<Stage> stages;
};

// Memory and time, also of a job that breaks rules. Every size in it fits in 64
// bits, or the job is INVALID_ARGUMENT. Without `slowdowns`, the network is
// flat.
absl::StatusOr<Estimate> EstimateJob(
    const training::Job& job, Budget& budget,
    const std::optional<AxisSlowdowns>& slowdowns = {});

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_ESTIMATE_H_
