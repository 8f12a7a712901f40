#include "core/training/job.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/status_macros.h"
#include "core/base/violations.h"
#include "core/hardware/accelerator.h"
#include "core/hardware/cluster.h"
#include "core/model/model.h"
#include "core/training/parallelism.h"
#include "core/training/training.h"

namespace meshplan::training {
namespace {

// Far above any in use; they keep every size within 64 bits.
constexpr int64_t kMaxPredictionLayers = 64;
constexpr int64_t kMaxLoraRank = 1 << 16;

}  // namespace

absl::StatusOr<Job> Job::Create(model::Model model,
                                const hardware::Cluster& cluster,
                                const Training& training,
                                const Parallelism& parallelism) {
  Violations faults;
  const auto count = [&](const char* field, int64_t value, int64_t min = 1,
                         int64_t max = kMaxCount) {
    if (value < min || value > max) {
      faults.Add("BAD_VALUE", field, value, " is not from ", min, " to ", max);
    }
  };
  const auto rate = [&](const char* field, double value) {
    if (!(value >= 1e6 && value <= 1e24)) {
      faults.Add("BAD_VALUE", field, value,
                 " is not from 1e6 to 1e24; it counts single bytes or "
                 "operations a second");
    }
  };
  const hardware::Capacities& device = cluster.device;
  const Parallelism& p = parallelism;
  count("cluster.node_count", cluster.node_count);
  count("cluster.devices_per_node", cluster.devices_per_node);
  count("cluster.nvlink_domain_size", cluster.nvlink_domain_size, 0);
  count("cluster.memory_bytes", device.memory_bytes, int64_t{4} << 30,
        int64_t{1} << 60);
  rate("cluster.flops", device.flops);
  rate("cluster.memory_bandwidth", device.memory_bandwidth);
  rate("cluster.nvlink_bandwidth", device.nvlink_bandwidth);
  rate("cluster.network_bandwidth", device.network_bandwidth);
  count("training.sequence_length", training.sequence_length);
  count("training.global_batch_size", training.global_batch_size);
  count("parallelism.dp", p.dp);
  count("parallelism.tp", p.tp);
  count("parallelism.pp", p.pp, 1, kMaxChunks);
  count("parallelism.cp", p.cp);
  count("parallelism.ep", p.ep);
  count("parallelism.etp", p.etp);
  count("parallelism.recompute_layers", p.recompute_layers, 0);
  count("cluster.host_memory_bytes", cluster.host_memory_bytes, 0,
        int64_t{1} << 60);
  count("training.mtp_layers", training.mtp_layers, 0, kMaxPredictionLayers);
  count("training.offloaded_layers", training.offloaded_layers, 0);
  if (training.lora) {
    count("training.lora.rank", training.lora->rank, 1, kMaxLoraRank);
    if (const int64_t bits = training.lora->base_bits;
        bits != 16 && bits != 8 && bits != 4) {
      faults.Add("BAD_VALUE", "training.lora.base_bits", bits,
                 " is not 16, 8 or 4");
    }
  }
  count("parallelism.dp_replicate", p.dp_replicate);
  count("parallelism.zero_stage", p.zero_stage, 0, 3);
  count("parallelism.micro_batch_size", p.micro_batch_size);
  if (faults.empty()) {
    count("parallelism.virtual_stages", p.virtual_stages, 1, kMaxChunks / p.pp);
    count("parallelism.ep x etp", p.ep * p.etp);
    count("cluster.node_count x devices_per_node", cluster.device_count());
    count("parallelism.dp x tp x pp x cp",
          SaturatingMul(p.dp * p.tp, p.pp * p.cp));
  }
  if (p.order != kUsualOrder && model.dispatch() != nullptr) {
    faults.Add("BAD_VALUE", "parallelism.axis_order",
               "a model with experts needs the order pp, dp, cp, tp");
  }
  if (!faults.empty()) return faults.ToStatus();
  return Job(std::move(model), cluster, training, parallelism);
}

absl::StatusOr<Job> Job::WithDefaults(model::Model model,
                                      const hardware::Cluster& cluster,
                                      const Training& training,
                                      const Pins& pins, AxisOrder order) {
  Parallelism p = pins.Over(training.framework->traits().defaults);
  p.order = order;
  MP_ASSIGN_OR_RETURN(Job job, Create(std::move(model), cluster, training, p));
  if (pins.dp) return job;
  p.dp = std::max<int64_t>(1, job.device_count() / (p.tp * p.pp * p.cp));
  return job.With(p);
}

absl::StatusOr<Job> Job::Resized(int64_t node_count,
                                 int64_t global_batch_size) const {
  hardware::Cluster cluster = cluster_;
  cluster.node_count = node_count;
  Training training = training_;
  training.global_batch_size = global_batch_size;
  return Create(model_, cluster, training, parallelism_);
}

int64_t Job::PadVocabulary(int64_t size) const {
  const int64_t multiple = traits().cuts_vocabulary
                               ? traits().vocabulary_multiple * parallelism_.tp
                               : 1;
  return CeilDiv(size, multiple) * multiple;
}

}  // namespace meshplan::training
