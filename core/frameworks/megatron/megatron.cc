#include "core/frameworks/megatron/megatron.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "core/base/violations.h"
#include "core/frameworks/decoder_shape.h"
#include "core/frameworks/measured.h"
#include "core/frameworks/megatron/checkpoint.h"
#include "core/frameworks/megatron/launch.h"
#include "core/frameworks/megatron/model_arguments.h"
#include "core/training/execution.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/pipeline.h"
#include "core/training/rules.h"

namespace meshplan::frameworks::megatron {
namespace {

using training::Choices;
using training::Job;
using training::Parallelism;
using training::Recompute;

// Those whose layers are wired as its GPTModel's are.
constexpr std::string_view kFamilies[] = {
    "deepseek_v2", "deepseek_v3", "glm4_moe",  "glm4_moe_lite", "gpt2",
    "gpt_oss",     "kimi_k2",     "llama",     "mistral",       "mixtral",
    "nemotron",    "phi3",        "qwen2",     "qwen2_moe",     "qwen3",
    "qwen3_moe",   "smollm3",     "starcoder2"};

constexpr training::FrameworkTraits kTraits = {
    .name = "Megatron-LM",
    .release = "core_v0.19.0",
    .families = kFamilies,
    .zero_stages = {0, 1, 2, 3},
    // Megatron-FSDP lays its mesh over all ranks (mcore_fsdp_adapter.py).
    .zero_stages_in_pipeline = {0, 1},
    .full_sharding = "Megatron-FSDP",
    .replicates_shards = true,
    .context_parallel = true,
    .expert_parallel = true,
    .interleaves = true,
    .puts_dp_first = true,
    .sequence_parallel = training::FrameworkTraits::SequenceParallel::kOptional,
    .recomputation = {Recompute::kNone, Recompute::kSelective,
                      Recompute::kFull},
    .materializes_attention = true,
    .bf16_gradients = true,
    .shares_kv_heads = true,
    .vocabulary_multiple = 128};

// Korthikanti et al., arXiv 2205.05198, Table 5.
constexpr MeasuredRuns kMeasured = {
    "a100-80gb", 20e9, 1100e9,
    "22B to 1T", 2048, training::AttentionKernel::kMaterialized};

void CheckContextParallel(const Job& job, Violations& violations) {
  const Parallelism& p = job.parallelism();
  if (p.cp == 1) return;
  training::RequireDivides("SEQUENCE_NOT_DIVISIBLE", "parallelism.cp", "2 x cp",
                           2 * p.cp, "the sequence length",
                           job.training().sequence_length, violations);
  if (ContextExchange(job) != "a2a") return;
  training::RequireDivides(
      "KV_HEADS_NOT_DIVISIBLE", "parallelism.cp", "with attention sinks, cp",
      p.cp, "a device's KV heads",
      std::max<int64_t>(1, DecoderShape(job.model()).kv_heads / p.tp),
      violations);
}

void CheckAxisOrder(const Job& job, Violations& violations) {
  const Parallelism& p = job.parallelism();
  if (p.order == training::kDpFirstOrder && p.pp > 1 && p.cp > 1) {
    // It wants the experts' dp to equal the dense one, also without experts.
    training::AddUnsupported(job, violations, "parallelism.axis_order",
                             "puts dp before pp only without cp");
  }
}

void CheckInterleaving(const Job& job, Violations& violations) {
  const Parallelism& p = job.parallelism();
  if (p.pp > 1 && p.virtual_stages > 1 &&
      training::RequireMicroBatches(job, p.pp, violations)) {
    training::RequireDivides(
        "MICRO_BATCHES_NOT_DIVISIBLE", "parallelism.virtual_stages", "pp", p.pp,
        "the micro-batches of a step", job.micro_batches(), violations);
  }
}

class Megatron final : public training::Framework {
 public:
  Megatron() : Framework(kTraits) {}

  void Check(const Job& job, Choices choices,
             Violations& violations) const override {
    if (choices == Choices::kDegrees) CheckContextParallel(job, violations);
    if (choices == Choices::kAxisOrder) CheckAxisOrder(job, violations);
    if (choices == Choices::kSchedule) CheckInterleaving(job, violations);
  }

  void AddCaveats(const Job& job, Violations& caveats) const override {
    if (const auto arguments = ModelArguments(job);
        !arguments.ok() && training::ShipsFamily(job)) {
      caveats.Add("NO_MODEL_ARGUMENTS", "model",
                  "no model arguments: ", arguments.status().message());
    }
    caveats.Add("UNMEASURED", "training.framework",
                "Megatron-LM's memory was not measured");
    kMeasured.AddCaveats(job, caveats);
    if (job.parallelism().dp > 1) {
      caveats.Add("UNMEASURED", "parallelism.dp",
                  "Megatron-LM was timed only at dp 1");
    }
  }

  training::LayerSplit SplitLayers(const Job& job) const override {
    return training::SplitEvenly(job, /*count_ends=*/!SplitsEvenly(job));
  }

  training::Kernels KernelsOf(const Job&) const override {
    return {.fuses_gate = true};
  }

  training::Runtime RuntimeOf(const Job& job) const override {
    const int64_t zero = job.parallelism().zero_stage;
    return {.weights = {2, zero >= 3},
            .gradients = {job.training().bf16_gradients ? 2.0 : 4.0, zero >= 2},
            .optimizer_sharded = zero >= 1,
            .layer_buffer_bytes = zero >= 3 ? 4.0 : 0,
            // Whole gradients wait in both precisions for their sum.
            .largest_unit_buffer_bytes = zero >= 2 ? 6.0 : 0,
            .reduces_each_micro_batch = zero >= 2};
  }

  training::Launch LaunchOf(const Job& job) const override {
    return WriteLaunch(job);
  }

  void CheckResume(const Job& saved, const Job& next, Choices choices,
                   Violations& violations) const override {
    CheckCheckpoint(saved, next, choices, violations);
  }

  void PrepareResume(const Job& saved, const Job& next,
                     bool launched_as_planned, training::Launch& launch,
                     Violations&, Violations& doubts) const override {
    PrepareLoad(saved, next, launched_as_planned, launch, doubts);
  }
};

}  // namespace

std::span<const training::Framework* const> Releases() {
  static const absl::NoDestructor<Megatron> release;
  static const training::Framework* const kReleases[] = {release.get()};
  return kReleases;
}

}  // namespace meshplan::frameworks::megatron
