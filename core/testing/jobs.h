#ifndef MESHPLAN_CORE_TESTING_JOBS_H_
#define MESHPLAN_CORE_TESTING_JOBS_H_

#include <cstdint>
#include <string_view>

#include "core/base/budget.h"
#include "core/frameworks/frameworks.h"
#include "core/hardware/catalog.h"
#include "core/hardware/cluster.h"
#include "core/model/model.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/training.h"

namespace meshplan {

inline constexpr char kLlama8b[] =
    R"({"model_type": "llama", "intermediate_size": 14336, "num_key_value_heads": 8, "vocab_size": 128256,
    "hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32})";
inline constexpr char kLlama70b[] =
    R"({"model_type": "llama", "hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80,
    "num_attention_heads": 64, "num_key_value_heads": 8, "vocab_size": 128256})";
inline constexpr char kMixtral[] = R"({"model_type": "mixtral"})";

// The rows of frameworks::All().
enum TestFramework {
  kMegatron,
  kTorchtitan,
  kNanotron,
  kTransformers,
  kDeepSpeed
};

// At its default release.
inline training::Training TestTraining(
    TestFramework framework, int64_t sequence_length = 8192,
    int64_t global_batch_size = 512,
    training::AttentionKernel attention = training::AttentionKernel::kFused) {
  return {frameworks::All()[framework].front(), sequence_length,
          global_batch_size, attention};
}

// On just the devices that the degrees need, in full nodes where they divide
// so.
inline training::Job TestJob(
    std::string_view config, const training::Parallelism& p,
    const training::Training& training = TestTraining(kMegatron),
    std::string_view accelerator = "h100") {
  Budget budget;
  const hardware::Catalog& catalog = hardware::Catalog::BuiltIn();
  const int64_t devices = p.dp * p.tp * p.pp * p.cp;
  hardware::Cluster cluster(*catalog.Find(accelerator).value(),
                            catalog.calibration(), 1);
  if (devices % cluster.devices_per_node != 0)
    cluster.devices_per_node = devices;
  cluster.node_count = devices / cluster.devices_per_node;
  return training::Job::Create(model::Model::FromConfig(config, budget).value(),
                               cluster, training, p)
      .value();
}

}  // namespace meshplan

#endif  // MESHPLAN_CORE_TESTING_JOBS_H_
