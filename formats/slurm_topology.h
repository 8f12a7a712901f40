#ifndef MESHPLAN_FORMATS_SLURM_TOPOLOGY_H_
#define MESHPLAN_FORMATS_SLURM_TOPOLOGY_H_

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "meshplan/v1/placement.pb.h"

namespace meshplan {

struct SlurmOptions {
  // Of one topology in a topology.yaml. Default: the cluster's.
  std::string topology_name = {};
  // Gives the text of the file that an Include names.
  std::function<absl::StatusOr<std::string>(const std::string&)> include = {};
};

// Reads a topology.conf, a topology.yaml or the output of `scontrol show
// topology`. Levels are "switch0" (the leaves), "switch1", ..., or "block" and
// then, for each larger block size, "block72" and the like. Trees without a
// common root are separate fabrics. Errors name their line.
absl::StatusOr<v1::Topology> ParseSlurmTopology(
    std::string_view text, const SlurmOptions& options = {});

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_SLURM_TOPOLOGY_H_
