#include "core/frameworks/megatron/rules.h"

#include <algorithm>
#include <cstdint>

#include "core/base/enum_set.h"
#include "core/base/violations.h"
#include "core/frameworks/decoder_shape.h"
#include "core/frameworks/megatron/launch.h"
#include "core/model/block.h"
#include "core/model/op.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/optimizer.h"
#include "core/training/parallelism.h"
#include "core/training/precision.h"
#include "core/training/rules.h"
#include "core/training/training.h"

namespace meshplan::frameworks::megatron {
namespace {

using training::AddUnsupported;
using training::Choices;
using training::Feature;
using training::Job;
using training::Module;
using training::Parallelism;
using training::Recompute;

bool OverlapsExperts(const Job& job) {
  return job.training().has(Feature::kEpOverlap) && job.parallelism().ep > 1;
}

void CheckTraining(const Job& job, Violations& violations) {
  const training::Training& training = job.training();
  const bool fp16 = training.precision == training::Precision::kFp16;
  const bool offloads = training.has(Feature::kOffloadOptimizer);
  if (training.optimizer == training::OptimizerKind::kMuon &&
      (fp16 || offloads || training.has(Feature::kBf16Moments))) {
    AddUnsupported(job, violations, "training.optimizer",
                   "has no Muon with fp16, bf16_moments or offload_optimizer");
  }
  if (training.offloaded_layers >= job.layer_count()) {
    AddUnsupported(job, violations, "training.offloaded_layers",
                   "offloads at most ", job.layer_count() - 1,
                   " of these layers");
  }
  const DecoderShape shape(job.model());
  const bool yarn = shape.rotary != nullptr && shape.rotary->type == "yarn" &&
                    !shape.latent_attention;
  if (training.mtp_layers > 0 &&
      (yarn || job.model().architecture().embedding.parameters.size() > 1)) {
    AddUnsupported(job, violations, "training.mtp_layers",
                   "has no multi-token prediction with learned positions, or "
                   "with YaRN outside latent attention");
  }
  if (training.has(Feature::kCudaGraphs) && training.offloaded_layers > 0 &&
      job.has_experts()) {
    AddUnsupported(job, violations, "training.cuda_graphs",
                   "cannot capture offloaded layers that route tokens");
  }
  if (training.mtp_layers > 1 && training.has(Feature::kEpOverlap)) {
    AddUnsupported(job, violations, "training.mtp_layers",
                   "overlaps at most one prediction layer");
  }
}

void CheckDegrees(const Job& job, Violations& violations) {
  const Parallelism& p = job.parallelism();
  if (p.pp > 1 && job.training().offloaded_layers > 0) {
    AddUnsupported(job, violations, "parallelism.pp",
                   "offloads layers only without a pipeline");
  }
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

void CheckExperts(const Job& job, Violations& violations) {
  const auto has_bias = [](const model::Block& layer) {
    return std::ranges::any_of(layer.ops, [](const model::Op& op) {
      return op.role == model::Role::kExperts && op.As<model::Linear>() &&
             op.As<model::Linear>()->bias;
    });
  };
  if (job.parallelism().etp > 1 &&
      std::ranges::any_of(job.model().layers().kinds, has_bias)) {
    AddUnsupported(job, violations, "parallelism.etp",
                   "cannot cut experts that have biases");
  }
}

void CheckAxisOrder(const Job& job, Violations& violations) {
  const Parallelism& p = job.parallelism();
  if (p.order == training::kDpFirstOrder && p.pp > 1 && p.cp > 1) {
    // It wants the experts' dp to equal the dense one, also without experts.
    AddUnsupported(job, violations, "parallelism.axis_order",
                   "puts dp before pp only without cp");
  }
}

void CheckSchedule(const Job& job, Violations& violations) {
  const Parallelism& p = job.parallelism();
  if (p.tp > 1 && !p.sequence_parallel &&
      job.training().has(Feature::kTpOverlap)) {
    AddUnsupported(job, violations, "parallelism.sequence_parallel",
                   "needs sequence parallelism for tp_overlap");
  }
  if (p.pp == 1) return;
  if (p.virtual_stages == 1 && OverlapsExperts(job)) {
    AddUnsupported(job, violations, "parallelism.virtual_stages",
                   "needs virtual stages for ep_overlap in a pipeline");
  }
  if (p.virtual_stages > 1 &&
      training::RequireMicroBatches(job, p.pp, violations)) {
    training::RequireDivides(
        "MICRO_BATCHES_NOT_DIVISIBLE", "parallelism.virtual_stages", "pp", p.pp,
        "the micro-batches of a step", job.micro_batches(), violations);
  }
}

// Only a graph of the whole step can recompute whole layers, and none can hold
// routing that drops no token. A graph of one layer cannot repeat its dropout.
bool CanCaptureRecomputation(const Job& job) {
  if (job.parallelism().recompute == Recompute::kFull)
    return !job.has_experts();
  const EnumSet<Module> modules = job.recomputed_modules();
  return std::ranges::none_of(
      job.model().layers()[0].ops, [&](const model::Op& op) {
        return op.As<model::Attention>()
                   ? op.As<model::Attention>()->dropout > 0 &&
                         modules.contains(Module::kCoreAttention)
                   : op.Computes(model::Elementwise::Function::kDropout) &&
                         modules.contains(Module::kMlp);
      });
}

void CheckRecomputation(const Job& job, Violations& violations) {
  const Parallelism& p = job.parallelism();
  if (p.recompute == Recompute::kNone) return;
  const EnumSet<Module> modules = job.recomputed_modules();
  if (job.training().offloaded_layers > 0) {
    AddUnsupported(job, violations, "parallelism.recompute",
                   "recomputes nothing if it offloads layers");
  }
  if (OverlapsExperts(job) &&
      (p.recompute == Recompute::kFull || modules.contains(Module::kMoe))) {
    AddUnsupported(job, violations, "parallelism.recompute",
                   "cannot recompute the experts' layers with ep_overlap");
  }
  if ((modules.contains(Module::kMoeActivation) && !job.has_experts()) ||
      (modules.contains(Module::kMlaUpProjection) &&
       !DecoderShape(job.model()).latent_attention)) {
    AddUnsupported(job, violations, "parallelism.recompute_modules",
                   "takes moe_act only with experts, and mla_up_proj only with "
                   "latent attention");
  }
  if (job.training().has(Feature::kCudaGraphs) &&
      !CanCaptureRecomputation(job)) {
    AddUnsupported(job, violations, "parallelism.recompute",
                   "cannot capture this recomputation of experts or of dropout "
                   "in CUDA graphs");
  }
  // Its flag counts the layers of one chunk.
  training::RequireDivides("UNSUPPORTED", "parallelism.recompute_layers",
                           "virtual_stages", p.virtual_stages,
                           "the recomputed layers", p.recompute_layers,
                           violations);
}

void CheckStateSharding(const Job& job, Violations& violations) {
  const training::Training& training = job.training();
  const int64_t zero = job.parallelism().zero_stage;
  const auto refuse_if = [&](bool applies, const char* does) {
    if (applies)
      AddUnsupported(job, violations, "parallelism.zero_stage", does);
  };
  refuse_if(training.optimizer == training::OptimizerKind::kMuon &&
                (zero > 1 || job.parallelism().dp_replicate > 1),
            "has no Muon under Megatron-FSDP, or with dp_replicate");
  refuse_if(zero == 0 && training.has(Feature::kBf16Moments),
            "needs ZeRO for bf16_moments");
  refuse_if(zero != 1 && training.has(Feature::kOffloadOptimizer),
            "needs ZeRO 1 for offload_optimizer");
  refuse_if(
      zero > 1 && OverlapsExperts(job) && training.has(Feature::kCudaGraphs),
      "has no ep_overlap with CUDA graphs under Megatron-FSDP");
}

}  // namespace

void CheckOwnRules(const Job& job, Choices choices, Violations& violations) {
  switch (choices) {
    case Choices::kTraining:
      return CheckTraining(job, violations);
    case Choices::kDegrees:
      return CheckDegrees(job, violations);
    case Choices::kExperts:
      return CheckExperts(job, violations);
    case Choices::kAxisOrder:
      return CheckAxisOrder(job, violations);
    case Choices::kSchedule:
      return CheckSchedule(job, violations);
    case Choices::kRecomputation:
      return CheckRecomputation(job, violations);
    case Choices::kStateSharding:
      return CheckStateSharding(job, violations);
  }
}

}  // namespace meshplan::frameworks::megatron
