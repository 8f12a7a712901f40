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
#include "core/training/optimizer.h"
#include "core/training/parallelism.h"
#include "core/training/pipeline.h"
#include "core/training/precision.h"
#include "core/training/training.h"

namespace meshplan::frameworks::megatron {
namespace {

using training::Feature;
using training::Job;
using training::Parallelism;
using training::Precision;
using training::Recompute;

// "Et*7|t*8|t*7L": the embedding, each chunk's layers, and the loss.
std::string PipelineLayout(const Job& job) {
  const auto chunk = [](std::string* out, Range layers) {
    if (!layers.empty()) absl::StrAppend(out, "t*", layers.size());
  };
  return absl::StrCat("E",
                      absl::StrJoin(training::Pipeline(job).chunks, "|", chunk),
                      std::string(job.training().mtp_layers, 'm'), "L");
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
            "--expert-tensor-parallel-size", job.expert_tp());
  // DeepEP needs ranks to exchange with, and HybridEP is for a wide NVLink
  // domain.
  const bool fused = job.training().has(Feature::kFusedDispatch) && p.ep > 1;
  out.AddIf(job.has_experts(), "--moe-token-dispatcher-type",
            fused ? "flex" : "alltoall", "--moe-grouped-gemm");
  out.AddIf(
      fused, "--moe-flex-dispatcher-backend",
      job.cluster().nodes_per_nvlink_domain() > 1 ? "hybridep" : "deepep");
}

void AddPrecision(const Job& job, Arguments out) {
  const Precision precision = job.training().precision;
  const bool gathers = GathersQuantizedWeights(job);
  out.Add(precision == Precision::kFp16 ? "--fp16" : "--bf16");
  out.AddIf(precision == Precision::kFp8, "--fp8-format", "hybrid",
            "--fp8-recipe", "tensorwise");
  out.AddIf(precision == Precision::kMxfp8, "--fp8-format", "e4m3",
            "--fp8-recipe", "mxfp8");
  out.AddIf(precision == Precision::kNvfp4, "--fp4-format", "e2m1",
            "--fp4-recipe", "nvfp4");
  out.AddIf(gathers, precision == Precision::kNvfp4 ? "--fp4-param-gather"
                                                    : "--fp8-param-gather");
  out.AddIf(gathers && precision == Precision::kMxfp8 &&
                job.parallelism().zero_stage == 1,
            "--reuse-grad-buf-for-mxfp8-param-ag");
}

void AddRecomputation(const Job& job, Arguments out) {
  const Parallelism& p = job.parallelism();
  out.AddIf(p.recompute == Recompute::kSelective, "--recompute-granularity",
            "selective");
  out.AddIf(!p.recompute_modules.empty(), "--recompute-modules");
  for (const std::string_view module : NamesOf(p.recompute_modules))
    out.Add(module);
  const bool some = p.recompute_layers > 0;
  out.AddIf(p.recompute == Recompute::kFull, "--recompute-granularity", "full",
            "--recompute-method", some ? "block" : "uniform",
            "--recompute-num-layers",
            some ? p.recompute_layers / p.virtual_stages : 1);
}

void AddKernels(const Job& job, Arguments out) {
  const Parallelism& p = job.parallelism();
  const training::Training& training = job.training();
  out.AddIf(training.has(Feature::kFusedLoss), "--cross-entropy-loss-fusion");
  out.AddIf(training.has(Feature::kTpOverlap) && p.tp > 1, "--tp-comm-overlap");
  out.AddIf(training.has(Feature::kEpOverlap) && p.ep > 1,
            "--overlap-moe-expert-parallel-comm");
  out.AddIf(training.mtp_layers > 0, "--mtp-num-layers", training.mtp_layers);
  out.AddIf(training.offloaded_layers > 0, "--cpu-offloading-num-layers",
            training.offloaded_layers);
  if (!training.has(Feature::kCudaGraphs)) return;
  // A graph of one layer can neither recompute nor offload it, and routing that
  // drops no token cannot be captured.
  if (p.recompute == Recompute::kFull || training.offloaded_layers > 0) {
    return out.Add("--cuda-graph-impl", "full_iteration",
                   "--no-check-for-nan-in-loss-and-grad");
  }
  out.Add("--cuda-graph-impl", "transformer_engine");
  out.AddIf(job.has_experts(), "--cuda-graph-modules", "attn");
  out.AddIf(job.has_experts() &&
                !job.recomputed_modules().contains(training::Module::kMoe),
            "moe_router", "moe_preprocess");
}

void AddState(const Job& job, Arguments out) {
  const Parallelism& p = job.parallelism();
  const training::Training& training = job.training();
  const bool bf16_gradients = training.has(Feature::kBf16Gradients);
  const bool offloads = training.has(Feature::kOffloadOptimizer);
  out.AddIf(training.optimizer == training::OptimizerKind::kMuon, "--optimizer",
            "muon");
  out.AddIf(offloads || training.has(Feature::kBf16Moments),
            "--use-precision-aware-optimizer");
  out.AddIf(training.has(Feature::kBf16Moments), "--exp-avg-dtype", "bf16",
            "--exp-avg-sq-dtype", "bf16");
  out.AddIf(offloads, "--optimizer-cpu-offload", "--optimizer-offload-fraction",
            1);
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
          training.global_batch_size, "--seq-length", training.sequence_length);
  AddPrecision(job, out);
  out.Add("--overlap-grad-reduce");
  // A fused kernel needs no mask, and the loader's is seq x seq on the host.
  training.attention == training::AttentionKernel::kMaterialized
      ? out.Add("--attention-backend", "unfused")
      : out.Add("--no-create-attention-mask-in-dataloader");
  AddState(job, out);
  AddRecomputation(job, out);
  AddKernels(job, out);
  launch.model_arguments =
      ModelArguments(job).value_or(std::vector<std::string>());

  // It demands one connection for tp and cp before Blackwell. Megatron-FSDP
  // refuses that, also where a container has set it, so it gets CUDA's default.
  if (p.zero_stage > 1) {
    launch.environment.emplace_back("CUDA_DEVICE_MAX_CONNECTIONS=8");
  } else if (p.tp * p.cp > 1 && !IsBlackwell(job.cluster().accelerator->chip)) {
    launch.environment.emplace_back("CUDA_DEVICE_MAX_CONNECTIONS=1");
  }
  // Transformer Engine's graphs demand it beside PyTorch's expandable segments.
  if (training.has(Feature::kCudaGraphs))
    launch.environment.emplace_back("NCCL_GRAPH_REGISTER=0");
  return launch;
}

// An optimizer on the host takes only the delayed recipe's weights.
bool GathersQuantizedWeights(const Job& job) {
  return FormatOf(job.training().precision).bits < 16 &&
         job.parallelism().zero_stage > 0 &&
         !job.training().has(Feature::kOffloadOptimizer);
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
