#include "core/cost/calibration.h"

#include <iterator>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "core/base/json.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "data/calibration.h"
#include "nlohmann/json.hpp"

namespace meshplan::cost {
namespace {

using Constant = std::pair<const char*, double Calibration::*>;
constexpr Constant kConstants[] = {
    {"activation_slack", &Calibration::activation_slack},
    {"cached_inputs", &Calibration::cached_inputs},
    {"workspace_bytes", &Calibration::workspace_bytes},
    {"ampere_efficiency", &Calibration::ampere_efficiency},
    {"hopper_efficiency", &Calibration::hopper_efficiency},
    {"half_speed_width", &Calibration::half_speed_width},
    {"activation_passes", &Calibration::activation_passes},
    {"optimizer_traffic_bytes", &Calibration::optimizer_traffic_bytes},
    {"nvlink_efficiency", &Calibration::nvlink_efficiency},
    {"network_efficiency", &Calibration::network_efficiency},
    {"collective_seconds", &Calibration::collective_seconds},
    {"hop_seconds", &Calibration::hop_seconds},
    {"overlap_share", &Calibration::overlap_share},
    {"launch_seconds", &Calibration::launch_seconds},
    {"stall_seconds", &Calibration::stall_seconds},
    {"full_memory_slowdown", &Calibration::full_memory_slowdown}};
static_assert(std::size(kConstants) * sizeof(double) == sizeof(Calibration));

}  // namespace

const Calibration& Calibration::BuiltIn() {
  static const Calibration kBuiltIn = Parse(data::kCalibrationFiles[0]).value();
  return kBuiltIn;
}

absl::StatusOr<Calibration> Calibration::Parse(std::string_view json) {
  MP_ASSIGN_OR_RETURN(const nlohmann::json file, ParseJson(json));
  Calibration calibration = {};
  for (const auto& [name, constant] : kConstants) {
    if (!file.contains(name) || !file[name].is_number()) {
      return InvalidArgument(name, ": is missing or no number");
    }
    calibration.*constant = file[name];
  }
  return calibration;
}

}  // namespace meshplan::cost
