#ifndef MESHPLAN_CORE_HARDWARE_CALIBRATION_H_
#define MESHPLAN_CORE_HARDWARE_CALIBRATION_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/hardware/accelerator.h"

namespace meshplan::hardware {

// The shares of its nominal figures that a chip reaches on very large inputs.
struct ChipEfficiency {
  double bf16_products;
  double fp8_products;
  double fp4_products;
  double attention;          // cuDNN's.
  double pytorch_attention;  // FlashAttention 2, or what PyTorch picks.
  double nvlink;
};

// Whose kernels a framework calls.
enum class KernelLibrary {
  kTransformerEngine,
  kApex,
  kPyTorch,
  kTransformers,
  kTriton
};
inline constexpr std::string_view kKernelLibraryNames[] = {
    "transformer_engine", "apex", "pytorch", "transformers", "triton"};

struct LibraryCosts {
  // What the host needs for one kernel, with autograd's and Python's share.
  double launch_seconds = 25e-6;
  // The share of that which a busy device does not hide, since the host also
  // waits for it now and then.
  double launch_exposure = 0.1;
  // What the host spends on each layer once a step, while the device waits: the
  // optimizer's calls, clipping and the hooks of sharding.
  double layer_seconds = 1e-3;
  // The fixed cost of a collective, with the wait for the slowest rank.
  double collective_seconds = 25e-6;
  // What each step of a ring across nodes adds to that.
  double hop_seconds = 5e-6;
  // The time of elementwise kernels, forward and backward, over that of moving
  // the forward's bytes at the memory's full speed.
  double elementwise_passes = 3.5;
  // Memory traffic of the optimizer, clipping and copies, for each parameter.
  double optimizer_traffic_bytes = 60;
  // The share of sharded state's traffic that compute does not hide.
  double shard_exposure = 0.15;
  // The share of a step's short-lived bytes that the allocator caches besides.
  double cached_share = 0.15;
};

// How the estimates of one kind of job erred on runs that the fit had not seen.
struct MeasuredRuns {
  struct Interval {
    double min;
    double max;
  };

  std::string kind;
  int64_t count = 0;
  // Of measured over estimated time. It holds for 9 runs of 10.
  Interval ratio = {1, 1};
  std::vector<std::string> accelerators = {};
  std::vector<std::string> precisions = {};
  Interval hidden_size = {};
  Interval sequence_length = {};
  Interval device_count = {};
};

// Every constant of the cost model that comes from measured runs. The values
// here are nominal, and are where a fit from nothing starts: the chips' come
// from timings of single kernels and collectives, and the rest are reasoned
// guesses.
struct Calibration {
  static constexpr int kFormatVersion = 1;

  // A constant as a fit sees it.
  struct Constant {
    std::string name;
    double* value;
    double max;
    // By how much its logarithm may well differ from the nominal one.
    double doubt;
  };

  // That of data/calibration.json.
  static const Calibration& BuiltIn();
  // Faults are INVALID_ARGUMENT.
  static absl::StatusOr<Calibration> Parse(std::string_view json);
  std::string ToJson() const;

  std::vector<Constant> Constants();

  const ChipEfficiency& of(Chip chip) const {
    return chips[static_cast<int>(chip)];
  }
  const LibraryCosts& of(KernelLibrary library) const {
    return libraries[static_cast<int>(library)];
  }

  std::array<ChipEfficiency, std::size(kChipNames)> chips = {{
      {0.85, 0.85, 0.85, 0.55, 0.55, 0.68},
      {0.65, 0.50, 0.50, 0.45, 0.45, 0.15},
      {0.75, 0.68, 0.68, 0.55, 0.35, 0.75},
      {0.65, 0.62, 0.48, 0.52, 0.30, 0.68},
      {0.70, 0.66, 0.36, 0.62, 0.35, 0.68},
      {0.62, 0.60, 0.45, 0.54, 0.30, 0.68},
      {0.74, 0.66, 0.36, 0.65, 0.35, 0.68},
      {0.50, 0.45, 0.45, 0.22, 0.22, 0.70},
  }};
  std::array<LibraryCosts, std::size(kKernelLibraryNames)> libraries = {};

  // A factor on every time, for what a site does to all of its jobs.
  double slowdown = 1;

  // A product's last wave of tiles leaves the device idle for so many outputs.
  double idle_outputs = 5e5;
  // The same for a weight's gradient, which can also be cut along the tokens.
  double idle_gradient_outputs = 2e5;
  // The shares of a product's memory traffic that its arithmetic does not hide.
  double activation_exposure = 0.4;
  double weight_exposure = 0.4;
  // Traffic of scaling and casting, for each element of a quantized product.
  double cast_bytes = 1.5;
  // The speed of the experts' grouped products, over that of a plain one.
  double grouped_efficiency = 0.85;
  // Fused attention's last wave leaves the device idle for so many queries.
  double idle_queries = 2e4;
  // Its softmax takes as long as products with so many more dims of a head
  // would.
  double softmax_width = 128;
  // How often materialized attention moves its 16-bit scores in a forward pass.
  double score_passes = 6;
  // The least time of a kernel on the device.
  double kernel_seconds = 4e-6;
  // What a host that launches CUDA graphs still needs of its time.
  double graph_share = 0.25;
  // The host's time to route one layer's tokens, and the part of it for which
  // the device waits.
  double dispatch_seconds = 1e-3;
  double dispatch_wait_seconds = 2e-4;
  // What each further rank of a tp group adds to the host's time, since all
  // wait for the slowest at each collective.
  double host_jitter = 0.03;
  // The kernels that a micro-batch launches beside the layers' and the head's.
  double micro_batch_launches = 60;
  // What it loses in each of Runtime::stalls.
  double stall_seconds = 2e-3;

  // The share of a port's bandwidth that collectives reach.
  double network_efficiency = 0.75;
  // The speed of all-to-alls over that of rings: NCCL's, and a fused
  // dispatch's.
  double exchange_efficiency = 0.7;
  double fused_exchange_efficiency = 0.9;
  // The shares of communication that compute does not hide: of tp in the
  // backward pass, and with tp_overlap; of cp; with ep_overlap; and of a
  // pipeline's sends.
  double backward_tp_exposure = 0.5;
  double tp_exposure = 0.35;
  double cp_exposure = 0.4;
  double ep_exposure = 0.3;
  double send_exposure = 0.6;
  // The shares of a micro-batch behind which the end of a step hides: an
  // all-reduce of the gradients, or their scatter and the weights' gather.
  double reduce_overlap = 0.3;
  double scatter_overlap = 0.5;
  // How much longer a step takes for each doubling of the devices, since all
  // wait for the slowest.
  double straggling = 0.005;
  // And when memory is full, so that the allocator keeps freeing its cache.
  double full_memory_slowdown = 0.1;

  // What the allocator caches of the logits' copies, as a share of those in
  // use.
  double cached_logits = 0.2;
  // Gathered inputs that the allocator holds while the host runs ahead.
  double cached_inputs = 50;
  double cached_bytes = 3e8;  // And what it always holds.

  std::vector<MeasuredRuns> measured = {};
  // A checksum of the parsed file; it tells answers of different calibrations
  // apart.
  std::string identity = {};
};

}  // namespace meshplan::hardware

#endif  // MESHPLAN_CORE_HARDWARE_CALIBRATION_H_
