#ifndef MESHPLAN_CORE_HARDWARE_DEVICES_H_
#define MESHPLAN_CORE_HARDWARE_DEVICES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace meshplan::hardware {

// What is known of one node's accelerators.
struct Devices {
  // As a label, Slurm or a profile names it: "NVIDIA-H100-80GB-HBM3",
  // "nvidia-h100-mega-80gb", "h100"; or only "nvidia"; or empty.
  std::string product = {};
  std::optional<int64_t> count = {};  // That a job can have.
  std::optional<int64_t> memory_bytes = {};
  bool shared = false;  // They are time slices or partitions.
};

// What a job needs of each node.
struct DeviceNeed {
  std::string product;
  int64_t count;
  int64_t memory_bytes;
};

struct DeviceMatch {
  // Why the devices do not do; empty if nothing known speaks against them.
  std::string fault = {};
  bool identified = false;  // Their name says that they are the needed type.
};

// Compares vendor, family, form factor, memory and count. More memory or more
// devices than needed do no harm.
DeviceMatch MatchDevices(const Devices& devices, const DeviceNeed& need);

// Whether `name`, as a label or Slurm has it, may be that of whole devices of
// the profile called `profile`.
bool NamesProduct(std::string_view name, std::string_view profile,
                  int64_t memory_bytes);

}  // namespace meshplan::hardware

#endif  // MESHPLAN_CORE_HARDWARE_DEVICES_H_
