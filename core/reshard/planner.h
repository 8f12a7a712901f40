#ifndef MESHPLAN_CORE_RESHARD_PLANNER_H_
#define MESHPLAN_CORE_RESHARD_PLANNER_H_

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/reshard/granularity.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {

struct BestRoute {
  Factoring factoring;
  Route route;  // On the mesh that `factoring` splits.
  bool optimal;
};

// Runs the searches that suit the task. Axes stay as whole as the route allows.
absl::StatusOr<BestRoute> FindBestRoute(const ReshardTask& task,
                                        Budget& budget);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_PLANNER_H_
