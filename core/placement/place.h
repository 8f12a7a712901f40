#ifndef MESHPLAN_CORE_PLACEMENT_PLACE_H_
#define MESHPLAN_CORE_PLACEMENT_PLACE_H_

#include "absl/status/statusor.h"
#include "core/job/job.h"
#include "core/placement/judge.h"
#include "core/placement/topology.h"

namespace meshplan {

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
absl::StatusOr<Placement> PlaceJob(const Job& job, const Topology& topology,
                                   Budget& budget, int64_t searches = 1);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_PLACEMENT_PLACE_H_
