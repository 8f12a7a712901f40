#ifndef MESHPLAN_FORMATS_SLURM_YAML_H_
#define MESHPLAN_FORMATS_SLURM_YAML_H_

#include <string_view>

#include "absl/status/status.h"
#include "formats/slurm_records.h"

namespace meshplan {

// Reads one topology of a topology.yaml: the one called `name`, or without a
// name the cluster's default.
absl::Status ReadSlurmYaml(std::string_view text, std::string_view name,
                           SlurmRecords& records);

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_SLURM_YAML_H_
