#ifndef MESHPLAN_CORE_HARDWARE_ACCELERATOR_H_
#define MESHPLAN_CORE_HARDWARE_ACCELERATOR_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace meshplan::hardware {

// Devices of one chip reach the same shares of their nominal figures. Beside a
// Grace, a Blackwell has more power and liquid cooling, and keeps its clock.
enum class Chip {
  kAmpere,
  kAda,
  kHopper,
  kBlackwell,
  kBlackwellUltra,
  kGraceBlackwell,
  kGraceBlackwellUltra,
  kCdna3
};
inline constexpr std::string_view kChipNames[] = {"ampere",
                                                  "ada",
                                                  "hopper",
                                                  "blackwell",
                                                  "blackwell_ultra",
                                                  "grace_blackwell",
                                                  "grace_blackwell_ultra",
                                                  "cdna3"};

constexpr bool IsBlackwell(Chip chip) {
  return Chip::kBlackwell <= chip && chip <= Chip::kGraceBlackwellUltra;
}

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

// A type of device.
struct Accelerator {
  // From a file like those in data/accelerators. Faults are INVALID_ARGUMENT.
  static absl::StatusOr<Accelerator> Parse(std::string_view json);

  std::string name;
  std::vector<std::string> aliases;
  Chip chip;
  Capacities capacities;
  // Its speed in 8 and in 4 bits over that in 16; 0 if it lacks them.
  double fp8_speedup;
  double fp4_speedup;
  double host_bandwidth;
  int64_t devices_per_node;  // In the usual server.
  // The devices that NVLink joins, if it reaches beyond a node; else 0.
  int64_t nvlink_domain_size;
};

}  // namespace meshplan::hardware

#endif  // MESHPLAN_CORE_HARDWARE_ACCELERATOR_H_
