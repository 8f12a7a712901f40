#ifndef MESHPLAN_CORE_COST_CALIBRATION_H_
#define MESHPLAN_CORE_COST_CALIBRATION_H_

#include <string_view>

#include "absl/status/statusor.h"

namespace meshplan::cost {

// Every constant of the cost model that comes from measured runs. The built-in
// values are those of data/calibration.json, which tools/calibrate writes.
struct Calibration {
  static const Calibration& BuiltIn();
  // From a JSON object with every constant under its name here.
  static absl::StatusOr<Calibration> Parse(std::string_view json);

  // Rounding and small saved tensors, as a share of the activations.
  double activation_slack;
  // Gathered inputs that the allocator holds while the host runs ahead.
  double cached_inputs;
  // The workspaces of cuBLAS and the like.
  double workspace_bytes;

  // The share of peak FLOP/s that very large matrix products reach.
  double ampere_efficiency;
  double hopper_efficiency;
  // The hidden size at which they reach half of that.
  double half_speed_width;
  // How often elementwise kernels read or write each byte that a layer saves.
  double activation_passes;
  // Memory traffic of the optimizer, clipping and copies, for each parameter.
  double optimizer_traffic_bytes;
  // The shares of a link's bandwidth that collectives reach.
  double nvlink_efficiency;
  double network_efficiency;
  // The fixed cost of a collective, and of each step of a ring across nodes.
  double collective_seconds;
  double hop_seconds;
  // The share of a micro-batch behind which the gradients' sum hides.
  double overlap_share;
  // What the host needs to launch one layer's forward and backward.
  double launch_seconds;
  // What it loses in each of Runtime::stalls.
  double stall_seconds;
  // How much longer a step takes when memory is full, so that the allocator
  // keeps freeing its cache.
  double full_memory_slowdown;
};

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_CALIBRATION_H_
