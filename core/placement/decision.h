#ifndef MESHPLAN_CORE_PLACEMENT_DECISION_H_
#define MESHPLAN_CORE_PLACEMENT_DECISION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/hardware/topology.h"
#include "core/placement/constraints.h"
#include "core/placement/scorer.h"
#include "core/placement/screening.h"
#include "core/training/job.h"

namespace meshplan::placement {

struct PlacementOptions {
  bool strict = false;  // The job must lie in one domain, of the lowest level.
  std::string device_product = {};  // Default: the job's accelerator.
};

// Where on a cluster a job runs, or why it cannot.
struct Decision {
  struct Refusal {
    const char* code;
    std::string message;
  };

  std::optional<Refusal> refusal;
  int64_t missing_node_count = 0;
  LeftOut left_out;

  // What constraints are made of: the usable nodes of the job's fabric, or of
  // the largest. Absent if the job is refused for other than too few nodes.
  std::optional<hardware::Topology> fabric;
  Constraints::Demand demand = Constraints::Demand::kNothing;

  // Empty if the job is refused, or if the cluster is described by levels
  // alone.
  std::vector<std::string> nodes;       // In launch order.
  std::vector<std::string> idle_nodes;  // The rest of `fabric`.
  // As in Placement.
  Score score;
  Score given;
  bool optimal = false;
};

// Places the job on the best of the fabrics that have enough nodes for it.
absl::StatusOr<Decision> DecidePlacement(const training::Job& job,
                                         hardware::TopologyDescription cluster,
                                         const PlacementOptions& options,
                                         Budget& budget);

}  // namespace meshplan::placement

#endif  // MESHPLAN_CORE_PLACEMENT_DECISION_H_
