#include "core/frameworks/megatron/launch.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/arithmetic.h"
#include "core/frameworks/arguments.h"
#include "core/frameworks/decoder_shape.h"
#include "core/frameworks/megatron/model_arguments.h"
#include "core/hardware/accelerator.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/pipeline.h"

namespace meshplan::frameworks::megatron {
namespace {

using training::Job;
using training::Parallelism;
using training::Recompute;

// "Et*7|t*8|t*7L": the embedding, each chunk's layers, and the loss.
std::string PipelineLayout(const Job& job) {
  const auto chunk = [](std::string* out, Range layers) {
    if (!layers.empty()) absl::StrAppend(out, "t*", layers.size());
  };
  return absl::StrCat(
      "E", absl::StrJoin(training::Pipeline(job).chunks, "|", chunk), "L");
}

void AddDegrees(const Job& job, Arguments out) {
  const Parallelism& p = job.parallelism();
  out.Add("--tensor-model-parallel-size", p.tp,
          "--pipeline-model-parallel-size", p.pp, "--context-parallel-size",
          p.cp);
  out.AddIf(p.cp > 1 && ContextExchange(job) != "p2p", "--cp-comm-type",
            ContextExchange(job));
  out.AddIf(p.order == training::kDpFirstOrder, "--use-tp-pp-dp-mapping");
  out.AddIf(p.sequence_parallel && p.tp > 1, "--sequence-parallel");
  if (!SplitsEvenly(job)) {
    out.Add("--pipeline-model-parallel-layout", PipelineLayout(job));
  } else {
    out.AddIf(p.virtual_stages > 1, "--num-virtual-stages-per-pipeline-rank",
              p.virtual_stages);
  }
  out.AddIf(job.has_experts(), "--expert-model-parallel-size", p.ep,
            "--expert-tensor-parallel-size", job.expert_tp(),
            "--moe-token-dispatcher-type", "alltoall", "--moe-grouped-gemm");
}

void AddState(const Job& job, Arguments out) {
  const Parallelism& p = job.parallelism();
  const bool bf16_gradients = job.training().bf16_gradients;
  out.AddIf(bf16_gradients, "--grad-reduce-in-bf16");
  out.AddIf(p.zero_stage > 0, "--use-distributed-optimizer",
            "--overlap-param-gather");
  // The default format loads in no other layout, so a job could not shrink.
  out.AddIf(p.zero_stage == 1, "--dist-ckpt-optim-fully-reshardable");
  out.AddIf(p.zero_stage > 1, "--use-megatron-fsdp",
            "--data-parallel-sharding-strategy",
            p.zero_stage == 2 ? "optim_grads" : "optim_grads_params",
            "--megatron-fsdp-main-grads-dtype",
            bf16_gradients ? "bf16" : "fp32", "--ckpt-format", "fsdp_dtensor");
  out.AddIf(p.dp_replicate > 1, "--num-distributed-optimizer-instances",
            p.dp_replicate);
}

}  // namespace

training::Launch WriteLaunch(const Job& job) {
  const Parallelism& p = job.parallelism();
  const training::Training& training = job.training();
  training::Launch launch;
  Arguments out(launch.arguments);
  AddDegrees(job, out);
  out.Add("--micro-batch-size", p.micro_batch_size, "--global-batch-size",
          training.global_batch_size, "--seq-length", training.sequence_length,
          "--bf16", "--overlap-grad-reduce");
  // A fused kernel needs no mask, and the loader's is seq x seq on the host.
  training.attention == training::AttentionKernel::kMaterialized
      ? out.Add("--attention-backend", "unfused")
      : out.Add("--no-create-attention-mask-in-dataloader");
  AddState(job, out);
  out.AddIf(p.recompute == Recompute::kSelective, "--recompute-granularity",
            "selective");
  out.AddIf(p.recompute == Recompute::kFull, "--recompute-granularity", "full",
            "--recompute-method", "uniform", "--recompute-num-layers", 1);
  launch.model_arguments =
      ModelArguments(job).value_or(std::vector<std::string>());

  // It demands one connection for tp and cp before Blackwell. Megatron-FSDP
  // refuses that, also where a container has set it, so it gets CUDA's default.
  if (p.zero_stage > 1) {
    launch.environment.emplace_back("CUDA_DEVICE_MAX_CONNECTIONS=8");
  } else if (p.tp * p.cp > 1 && job.cluster().accelerator->compute_capability <
                                    hardware::Accelerator::kBlackwell) {
    launch.environment.emplace_back("CUDA_DEVICE_MAX_CONNECTIONS=1");
  }
  return launch;
}

bool SplitsEvenly(const Job& job) {
  const Parallelism& p = job.parallelism();
  return job.layer_count() % (p.pp * p.virtual_stages) == 0;
}

std::string_view ContextExchange(const Job& job) {
  // Transformer Engine's ring takes neither sinks nor a window.
  const DecoderShape shape(job.model());
  return shape.sinks ? "a2a" : shape.window > 0 ? "all_gather" : "p2p";
}

}  // namespace meshplan::frameworks::megatron
