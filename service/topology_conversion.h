#ifndef MESHPLAN_SERVICE_TOPOLOGY_CONVERSION_H_
#define MESHPLAN_SERVICE_TOPOLOGY_CONVERSION_H_

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/hardware/topology.h"
#include "meshplan/v1/jobs.pb.h"
#include "meshplan/v1/placement.pb.h"

namespace meshplan {

absl::StatusOr<hardware::TopologyDescription> ReadTopology(
    const v1::Topology& topology, Budget& budget);

// The network that a plan carries for its nodes and its idle nodes.
absl::StatusOr<hardware::TopologyDescription> ReadPlacedLevels(
    const v1::Plan& plan, Budget& budget);
// For a plan whose nodes are all in `topology`.
void WritePlacedLevels(const hardware::Topology& topology, v1::Plan& plan);

}  // namespace meshplan

#endif  // MESHPLAN_SERVICE_TOPOLOGY_CONVERSION_H_
