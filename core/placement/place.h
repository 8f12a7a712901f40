#ifndef MESHPLAN_CORE_PLACEMENT_PLACE_H_
#define MESHPLAN_CORE_PLACEMENT_PLACE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/hardware/topology.h"
#include "core/placement/scorer.h"
#include "core/training/job.h"

namespace meshplan::placement {

struct Placement {
  NodeOrder order;
  Score score;
  Score given;           // Of the first nodes, in the order of the description.
  bool optimal = false;  // No order is better, and the nodes' places are known.
};

// Chooses and orders the job's nodes. The result is never worse than the order
// given, or than the nodes sorted by their paths. Up to 16 nodes, a search of
// bounded work looks for the optimum. Too few nodes are INVALID_ARGUMENT.
// A caller that tries several topologies gives their number as `searches`, and
// they share the work of one.
absl::StatusOr<Placement> PlaceJob(const training::Job& job,
                                   const hardware::Topology& topology,
                                   Budget& budget, int64_t searches = 1);

}  // namespace meshplan::placement

#endif  // MESHPLAN_CORE_PLACEMENT_PLACE_H_
