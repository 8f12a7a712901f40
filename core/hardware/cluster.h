#ifndef MESHPLAN_CORE_HARDWARE_CLUSTER_H_
#define MESHPLAN_CORE_HARDWARE_CLUSTER_H_

#include <cstdint>

#include "core/hardware/accelerator.h"
#include "core/hardware/calibration.h"

namespace meshplan::hardware {

// Equal nodes of equal devices.
struct Cluster {
  // With the profile's own figures. Both must outlive it.
  Cluster(const Accelerator& profile, const Calibration& reached, int64_t nodes)
      : accelerator(&profile),
        calibration(&reached),
        device(profile.capacities),
        node_count(nodes),
        devices_per_node(profile.devices_per_node),
        nvlink_domain_size(profile.nvlink_domain_size) {}

  int64_t device_count() const { return node_count * devices_per_node; }
  // The most nodes that NVLink joins. A node's own devices always share it.
  int64_t nodes_per_nvlink_domain() const {
    return nvlink_domain_size > devices_per_node
               ? nvlink_domain_size / devices_per_node
               : 1;
  }

  const Accelerator* accelerator;
  const Calibration* calibration;
  Capacities device;
  int64_t node_count;
  int64_t devices_per_node;
  int64_t nvlink_domain_size;     // In devices.
  int64_t host_memory_bytes = 0;  // Of one node; 0 if it is not known.
};

}  // namespace meshplan::hardware

#endif  // MESHPLAN_CORE_HARDWARE_CLUSTER_H_
