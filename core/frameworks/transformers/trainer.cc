#include "core/frameworks/transformers/trainer.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/base/violations.h"
#include "core/frameworks/arguments.h"
#include "core/hardware/accelerator.h"
#include "core/hardware/calibration.h"
#include "core/training/execution.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/precision.h"
#include "core/training/rules.h"
#include "core/training/training.h"

namespace meshplan::frameworks::transformers {
namespace {

using training::Feature;
using training::Job;
using training::Recompute;
using training::Variant;

// It recomputes layers 0, n, 2n, ...
int64_t RecomputePeriod(const Job& job) {
  return CeilDiv(job.layer_count(), job.RecomputedLayers(job.layer_count()));
}

void AddRecomputation(const Job& job, Arguments out) {
  const bool offloads = job.training().offloaded_layers > 0;
  if (job.parallelism().recompute != Recompute::kFull) {
    out.Add("--gradient_checkpointing", "false");
    return out.AddIf(offloads, "--activation_offloading", "true");
  }
  out.Add("--gradient_checkpointing", "true");
  out.AddIf(offloads || RecomputePeriod(job) > 1,
            "--gradient_checkpointing_kwargs",
            absl::StrCat(R"({"every_n_layers":)", RecomputePeriod(job),
                         R"(,"offload":)", offloads ? "true" : "false", "}"));
}

void AddLora(const Job& job, Arguments out) {
  const training::Lora& lora = *job.training().lora;
  // With dropout each adapter would keep a copy of its input.
  out.Add("--use_peft", "true", "--lora_r", lora.rank, "--lora_dropout", 0,
          "--lora_target_modules");
  out.AddIf(lora.targets.empty(), "all-linear");
  for (const std::string& target : lora.targets) out.Add(target);
  // peft finds the experts' fused tensors only as parameters.
  const auto named = [&](const char* name) {
    return std::ranges::count(lora.targets, name) > 0;
  };
  if (job.has_experts() && named("gate_up_proj")) {
    out.Add("--lora_target_parameters", "experts.gate_up_proj");
    out.AddIf(named("down_proj"), "experts.down_proj");
  }
  out.AddIf(lora.base_bits == 8, "--load_in_8bit", "true");
  out.AddIf(lora.base_bits == 4, "--load_in_4bit", "true",
            "--use_bnb_nested_quant", "true", "--bnb_4bit_quant_storage",
            "bfloat16");
}

}  // namespace

double WorkspaceBytes(const Job& job) {
  const hardware::Chip chip = job.cluster().accelerator->chip;
  const bool small =
      chip == hardware::Chip::kAmpere || chip == hardware::Chip::kAda;
  return 2 * (small ? 8.125 : 32) * (1 << 20);
}

training::Kernels TrainerKernels(const Job& job, Variant variant) {
  const training::Training& training = job.training();
  const bool compiled = training.has(Feature::kCompiled);
  const bool fused_loss = training.has(Feature::kFusedLoss);
  const bool old = !training.release_named && variant != Variant::kLeanest;
  return {
      .library = hardware::KernelLibrary::kTransformers,
      .pytorch_attention = true,
      .fuses_norms = compiled,
      // Not all sets of fused kernels have one for the gate.
      .fuses_gate = compiled && !old,
      // Version 4 does. Under full recomputation that costs so little that it
      // is taken for typical.
      .repeats_keys = old && (variant == Variant::kCostliest ||
                              job.parallelism().recompute == Recompute::kFull),
      // peft's prepare_model_for_kbit_training casts all that is not quantized
      // to float32.
      .autocast = old && variant == Variant::kCostliest && training.lora &&
                  training.lora->base_bits < 16,
      // It keeps each expert's output for the gradient of the router's weight.
      .combine_bytes = 2,
      .float32_router = true,
      // Liger's loss overwrites each chunk of logits with its gradient. Before
      // version 5, the usual loss also copied the shifted logits.
      .kept_logit_bytes = fused_loss ? 2.0 : 4,
      .peak_logit_bytes = fused_loss                              ? 4.0
                          : old && variant == Variant::kCostliest ? 14
                                                                  : 12,
      .chunks_logits = fused_loss,
      .merges_expert_adapters = true,
      // Version 5 fuses the experts into tensors that bitsandbytes passes over.
      .quantizes_experts =
          !training.release_named && variant != Variant::kCostliest};
}

void CheckTrainer(const Job& job, training::Choices choices,
                  Violations& violations) {
  const training::Parallelism& p = job.parallelism();
  const int64_t layers = job.layer_count();
  const int64_t offloaded = job.training().offloaded_layers;
  if (choices == training::Choices::kTraining && offloaded > 0 &&
      offloaded < layers) {
    AddUnsupported(job, violations, "training.offloaded_layers",
                   "offloads all ", layers, " layers or none");
  }
  if (choices != training::Choices::kRecomputation ||
      p.recompute != Recompute::kFull)
    return;
  const int64_t recomputed = job.RecomputedLayers(layers);
  if (CeilDiv(layers, RecomputePeriod(job)) != recomputed) {
    AddUnsupported(job, violations, "parallelism.recompute_layers",
                   "recomputes every n-th layer, and no n makes that ",
                   recomputed, " of ", layers);
  } else if (offloaded > 0 && recomputed < layers) {
    AddUnsupported(job, violations, "parallelism.recompute_layers",
                   "offloads only the layers that it recomputes");
  }
}

training::Launch TrainerLaunch(const Job& job, bool loads_16_bits,
                               bool mixed_precision,
                               std::string_view optimizer) {
  const training::Training& training = job.training();
  const bool fp16 = training.precision == training::Precision::kFp16;
  training::Launch launch;
  Arguments out(launch.arguments);
  out.Add("--per_device_train_batch_size", job.parallelism().micro_batch_size,
          "--gradient_accumulation_steps", job.micro_batches(), "--max_length",
          training.sequence_length, "--optim", optimizer, "--bf16",
          mixed_precision && !fp16 ? "true" : "false");
  out.AddIf(mixed_precision && fp16, "--fp16", "true");
  AddRecomputation(job, out);
  // Liger has both the loss and the elementwise kernels. TRL has a chunked loss
  // of its own, which is its default.
  const bool fused_loss = training.has(Feature::kFusedLoss);
  if (fused_loss && training.has(Feature::kCompiled)) {
    out.Add("--use_liger_kernel", "true");
  } else {
    out.Add("--loss_type", fused_loss ? "chunked_nll" : "nll");
    out.AddIf(training.has(Feature::kCompiled), "--torch_compile", "true");
  }

  Arguments model(launch.model_arguments);
  model.Add("--dtype", !loads_16_bits ? "float32"
                       : fp16         ? "float16"
                                      : "bfloat16");
  model.AddIf(training.attention == training::AttentionKernel::kMaterialized,
              "--attn_implementation", "eager");
  if (training.lora) AddLora(job, model);
  return launch;
}

void AddNoArguments(std::string_view setting, Violations& caveats) {
  caveats.Add("NO_ARGUMENTS", "training",
              "no arguments: the Trainer has none for ", setting,
              ", so your script has to set it up");
}

}  // namespace meshplan::frameworks::transformers
