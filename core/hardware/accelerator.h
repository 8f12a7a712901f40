#ifndef MESHPLAN_CORE_HARDWARE_ACCELERATOR_H_
#define MESHPLAN_CORE_HARDWARE_ACCELERATOR_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace meshplan::hardware {

// The figures of one device that a caller may override. Bandwidths are in bytes
// a second; those of links are one way.
struct Capacities {
  double flops;  // Dense bfloat16.
  int64_t memory_bytes;
  double memory_bandwidth;
  double nvlink_bandwidth;
  double network_bandwidth;

  bool operator==(const Capacities&) const = default;
};

// A type of device, from its file in data/accelerators.
struct Accelerator {
  // Compute capabilities of NVIDIA's generations.
  static constexpr double kAda = 8.9;
  static constexpr double kHopper = 9;
  static constexpr double kBlackwell = 10;

  std::string name;
  std::vector<std::string> aliases;
  double compute_capability;  // 0 for another maker's device.
  Capacities capacities;
  int64_t devices_per_node;  // In the usual server.
  // The devices that NVLink joins, if it reaches beyond a node; else 0.
  int64_t nvlink_domain_size;
};

// By name.
std::span<const Accelerator> Accelerators();

// By its name or an alias, such as "h100-80gb", in any letter case.
absl::StatusOr<const Accelerator*> FindAccelerator(std::string_view name);

// "a100-40gb, a100-80gb, ..."
std::string AcceleratorNames();

}  // namespace meshplan::hardware

#endif  // MESHPLAN_CORE_HARDWARE_ACCELERATOR_H_
