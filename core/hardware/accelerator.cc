#include "core/hardware/accelerator.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/json.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "nlohmann/json.hpp"

namespace meshplan::hardware {
namespace {

constexpr int kFormatVersion = 1;

// Reads a file's values, and collects their faults.
class ProfileReader {
 public:
  explicit ProfileReader(const nlohmann::json& file) : file_(file) {}

  // A key that may be absent has a `min` of 0.
  double Number(const char* key, double min, double max) {
    const nlohmann::json value =
        Take(key, min == 0 ? nlohmann::json(0) : nullptr);
    if (value.is_number() && min <= value && value <= max) return value;
    faults_.Add("BAD_VALUE", key, "must be a number from ", min, " to ", max);
    return std::max(min, 1.0);
  }

  int64_t Count(const char* key, double min, double max) {
    const double value = Number(key, min, max);
    if (value != std::floor(value))
      faults_.Add("BAD_VALUE", key, "must be whole");
    return static_cast<int64_t>(value);
  }

  std::string Name(const char* key, const nlohmann::json& value) {
    std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(
        value.is_string() ? value.get<std::string>() : ""));
    if (name.empty() || name.size() > 64 ||
        !std::ranges::all_of(name, IsNameCharacter)) {
      faults_.Add("BAD_VALUE", key, "must be a name such as h100-80gb");
    }
    return name;
  }

  nlohmann::json Take(const char* key, const nlohmann::json& absent) {
    known_.insert(key);
    return file_.value(key, absent);
  }

  Violations& Finish() {
    for (const auto& [key, value] : file_.items()) {
      if (!known_.contains(key))
        faults_.Add("BAD_VALUE", Quote(key), "is no key of an accelerator");
    }
    return faults_;
  }

 private:
  const nlohmann::json& file_;
  std::set<std::string> known_ = {"format_version", "source"};
  Violations faults_;
};

}  // namespace

absl::StatusOr<Accelerator> Accelerator::Parse(std::string_view json) {
  MP_ASSIGN_OR_RETURN(const nlohmann::json file, ParseJson(json));
  if (!file.contains("format_version") ||
      file["format_version"] != kFormatVersion) {
    return InvalidArgument("is no accelerator of format_version ",
                           kFormatVersion, ", which this release reads");
  }
  ProfileReader reader(file);
  const std::string chip = reader.Name("chip", reader.Take("chip", nullptr));
  const auto* known = std::ranges::find(kChipNames, chip);
  if (known == std::end(kChipNames)) {
    return InvalidArgument("chip: ", Quote(chip), " is not one of ",
                           absl::StrJoin(kChipNames, ", "),
                           "; take the nearest");
  }
  const double flops = reader.Number("flops", 1e9, 1e21);
  Accelerator profile = {
      .name = reader.Name("name", reader.Take("name", nullptr)),
      .aliases = {},
      .chip = static_cast<Chip>(known - kChipNames),
      .capacities =
          {.flops = flops,
           .memory_bytes = reader.Count("memory_mib", 4096, 1e9) << 20,
           .memory_bandwidth = reader.Number("memory_bandwidth", 1e6, 1e18),
           .nvlink_bandwidth = reader.Number("nvlink_bandwidth", 1e6, 1e18),
           .network_bandwidth = reader.Number("network_bandwidth", 1e6, 1e18)},
      .fp8_speedup = reader.Number("fp8_flops", 0, 1e24) / flops,
      .fp4_speedup = reader.Number("fp4_flops", 0, 1e24) / flops,
      .host_bandwidth = reader.Number("host_bandwidth", 1e6, 1e18),
      .devices_per_node = reader.Count("devices_per_node", 1, 1e6),
      .nvlink_domain_size = reader.Count("nvlink_domain_size", 0, 1e6)};
  for (const nlohmann::json& alias : reader.Take("aliases", nullptr)) {
    profile.aliases.push_back(reader.Name("aliases", alias));
  }
  Violations& faults = reader.Finish();
  for (const double speedup : {profile.fp8_speedup, profile.fp4_speedup}) {
    if (speedup > 0 && speedup < 1) {
      faults.Add("BAD_VALUE", "fp8_flops, fp4_flops",
                 "must not be below flops");
    }
  }
  MP_RETURN_IF_ERROR(faults.ToStatus());
  return profile;
}

}  // namespace meshplan::hardware
