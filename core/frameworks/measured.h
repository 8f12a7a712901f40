#ifndef MESHPLAN_CORE_FRAMEWORKS_MEASURED_H_
#define MESHPLAN_CORE_FRAMEWORKS_MEASURED_H_

#include <cstdint>
#include <string_view>

#include "core/base/violations.h"
#include "core/training/job.h"

namespace meshplan::frameworks {

// The runs of one framework that the step times were calibrated on.
struct MeasuredRuns {
  std::string_view accelerator;
  double min_parameters;
  double max_parameters;
  std::string_view sizes;  // The same, for a message.
  int64_t sequence_length;
  training::AttentionKernel attention;

  // Adds each way in which `job` lies outside them.
  void AddCaveats(const training::Job& job, Violations& caveats) const;
};

}  // namespace meshplan::frameworks

#endif  // MESHPLAN_CORE_FRAMEWORKS_MEASURED_H_
