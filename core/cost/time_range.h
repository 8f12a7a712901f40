#ifndef MESHPLAN_CORE_COST_TIME_RANGE_H_
#define MESHPLAN_CORE_COST_TIME_RANGE_H_

#include <string>

#include "core/hardware/calibration.h"
#include "core/training/job.h"

namespace meshplan::cost {

// Jobs of one kind err alike: "Megatron-LM with experts".
std::string KindOf(const training::Job& job);

// Widens what `runs` covers so that it has `job`.
void Cover(const training::Job& job, hardware::MeasuredRuns& runs);

struct TimeRange {
  // Of the real step time over the estimate, for 9 runs of 10.
  hardware::MeasuredRuns::Interval ratio;
  // What the calibration has never seen of the job, if that makes the time a
  // guess.
  std::string unmeasured;
};

// From the held-out errors of the job's kind, wider where it lies outside them.
TimeRange RangeOf(const training::Job& job);

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_TIME_RANGE_H_
