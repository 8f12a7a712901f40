#ifndef MESHPLAN_FORMATS_SLURM_NODES_H_
#define MESHPLAN_FORMATS_SLURM_NODES_H_

#include <string_view>

#include "absl/status/status.h"
#include "meshplan/v1/placement.pb.h"

namespace meshplan {

// Gives the nodes of `topology` their devices and their state, from the output
// of `scontrol show nodes`. One that it does not list is unavailable.
absl::Status DescribeSlurmNodes(std::string_view text, v1::Topology& topology);

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_SLURM_NODES_H_
