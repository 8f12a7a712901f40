#ifndef MESHPLAN_CORE_SEARCH_SIZING_H_
#define MESHPLAN_CORE_SEARCH_SIZING_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"

namespace meshplan::search {

// Devices that a job could run on.
struct Pool {
  training::Job job;  // On the most nodes that it may have there.
  int64_t min_node_count = 1;
  std::optional<double> price_per_device_hour = {};
};

struct Goal {
  enum class Objective { kFastest, kCheapest };

  Objective objective = Objective::kFastest;
  std::optional<double> tokens = {};
  std::optional<double> deadline_seconds = {};
};

// The best plan of one useful node count.
struct ScalingPoint {
  int pool;
  training::Job job;
  double step_seconds;
  double tokens_per_second;
  // Of a device, over the most that one does anywhere in this pool.
  double efficiency = 0;
  // Of all the goal's tokens; 0 without them.
  double seconds = 0;
  double max_seconds = 0;  // At the slow end of the step time's range.
  double device_hours = 0;
  std::optional<double> cost = {};
  bool meets_deadline = true;  // Even at the slow end.
};

struct Sizing {
  std::vector<ScalingPoint> points;  // By pool, then by nodes.
  std::optional<int> chosen;
};

// Each pool's scaling curve, and the point that serves the goal best.
absl::StatusOr<Sizing> SizeJob(std::span<const Pool> pools,
                               const training::Pins& pins, const Goal& goal,
                               Budget& budget);

}  // namespace meshplan::search

#endif  // MESHPLAN_CORE_SEARCH_SIZING_H_
