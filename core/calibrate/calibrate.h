#ifndef MESHPLAN_CORE_CALIBRATE_CALIBRATE_H_
#define MESHPLAN_CORE_CALIBRATE_CALIBRATE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/hardware/calibration.h"
#include "core/training/job.h"

namespace meshplan::calibrate {

// A job that ran, with at least one of the two.
struct Run {
  training::Job job;
  std::optional<double> step_seconds = {};
  std::optional<double> peak_bytes = {};
};

// OK if the run can teach the model something, and else why not.
absl::Status CheckRun(const Run& run, Budget& budget);

// One measurement, and what was estimated for it.
struct Comparison {
  size_t run;
  double measured;
  double before;
  double held_out;  // By a fit that had not seen it.
};

struct Outcome {
  hardware::Calibration calibration;  // Of all runs.
  // Each model was held out in turn; otherwise there were too few, and runs
  // were.
  bool held_out_models;
  std::vector<Comparison> times = {};
  std::vector<Comparison> peaks = {};
};

// Moves `start` towards the runs. One that has been fitted before moves only as
// far as there are runs to insist; a nominal one is free to move.
absl::StatusOr<Outcome> Calibrate(std::span<const Run> runs,
                                  const hardware::Calibration& start,
                                  Budget& budget);

}  // namespace meshplan::calibrate

#endif  // MESHPLAN_CORE_CALIBRATE_CALIBRATE_H_
