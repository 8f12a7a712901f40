#include "core/hardware/accelerator.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "data/accelerators.h"
#include "nlohmann/json.hpp"

namespace meshplan::hardware {
namespace {

// The files are built in, so a fault in one stops the tests and not a caller.
Accelerator ReadProfile(std::string_view text) {
  const nlohmann::json file = ParseJson(text).value();
  return {
      .name = file.at("name"),
      .aliases = file.value("aliases", std::vector<std::string>()),
      .compute_capability = file.value("compute_capability", 0.0),
      .capacities = {.flops = file.at("flops"),
                     .memory_bytes = file.at("memory_mib").get<int64_t>() << 20,
                     .memory_bandwidth = file.at("memory_bandwidth"),
                     .nvlink_bandwidth = file.at("nvlink_bandwidth"),
                     .network_bandwidth = file.at("network_bandwidth")},
      .devices_per_node = file.at("devices_per_node"),
      .nvlink_domain_size = file.value("nvlink_domain_size", 0)};
}

}  // namespace

std::span<const Accelerator> Accelerators() {
  static const absl::NoDestructor<std::vector<Accelerator>> profiles([] {
    std::vector<Accelerator> all;
    for (const std::string_view text : data::kAcceleratorFiles) {
      all.push_back(ReadProfile(text));
    }
    return all;
  }());
  return *profiles;
}

absl::StatusOr<const Accelerator*> FindAccelerator(std::string_view name) {
  const std::string wanted =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
  for (const Accelerator& profile : Accelerators()) {
    if (profile.name == wanted ||
        std::ranges::count(profile.aliases, wanted) > 0) {
      return &profile;
    }
  }
  return InvalidArgument(
      "cluster.accelerator: ", Quote(name), " is not one of ",
      AcceleratorNames(),
      "; for another device, take the nearest and override its figures");
}

std::string AcceleratorNames() {
  return absl::StrJoin(Accelerators(), ", ",
                       [](std::string* out, const Accelerator& profile) {
                         out->append(profile.name);
                       });
}

}  // namespace meshplan::hardware
