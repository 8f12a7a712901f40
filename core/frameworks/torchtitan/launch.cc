#include "core/frameworks/torchtitan/launch.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/frameworks/arguments.h"
#include "core/frameworks/torchtitan/flavors.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/precision.h"
#include "core/training/training.h"

namespace meshplan::frameworks::torchtitan {
namespace {

using training::Feature;
using training::Precision;
using training::Recompute;

void AddRecomputation(const training::Job& job, Arguments out) {
  const Recompute recompute = job.parallelism().recompute;
  const bool some = recompute == Recompute::kFull && RecomputePeriod(job) > 1;
  out.Add("--activation_checkpoint.mode",
          some ? "selective"
               : std::array{"none", "selective",
                            "full"}[static_cast<int>(recompute)]);
  out.AddIf(some || recompute == Recompute::kSelective,
            "--activation_checkpoint.selective_ac_option",
            some ? absl::StrCat(RecomputePeriod(job)) : "op");
}

void AddTraining(const training::Job& job, Arguments out) {
  const training::Training& training = job.training();
  const bool compiled = training.has(Feature::kCompiled);
  out.AddIf(compiled || training.has(Feature::kFusedLoss), "--compile.enable",
            "--compile.components", compiled ? "model,loss" : "loss");
  out.AddIf(!compiled && !training.has(Feature::kFusedLoss),
            "--compile.no-enable");
  out.AddIf(training.has(Feature::kBf16Weights), "--training.dtype",
            "bfloat16");
  out.AddIf(training.has(Feature::kOffloadOptimizer),
            "--training.enable_cpu_offload");
  out.AddIf(job.parallelism().tp > 1,
            training.has(Feature::kTpOverlap)
                ? "--parallelism.enable_async_tensor_parallel"
                : "--parallelism.no_enable_async_tensor_parallel");
  out.AddIf(training.has(Feature::kFusedDispatch) && job.parallelism().ep > 1,
            "--parallelism.expert_parallel_comm_backend", "deepep");
  if (training.precision == Precision::kBf16) return;
  const char* format = training.precision == Precision::kFp8 ? "float8" : "mx";
  const std::string linear = absl::StrCat("quantize.linear.", format);
  const std::string grouped = absl::StrCat("quantize.grouped_mm.", format);
  out.Add("--model.converters",
          job.has_experts() ? absl::StrCat(linear, ",", grouped) : linear);
  out.Add(absl::StrCat("--", linear, ".filter_fqns"), "output,router.gate");
  out.AddIf(job.has_experts(), absl::StrCat("--", grouped, ".fqns"), "experts");
}

}  // namespace

int64_t RecomputePeriod(const training::Job& job) {
  const int64_t layers =
      std::max<int64_t>(1, job.layer_count() / job.parallelism().pp);
  return layers / job.RecomputedLayers(layers);
}

// A recipe's own value wins over a flag that is left out, so each choice that
// some recipe makes is given, also where it is the default.
training::Launch WriteLaunch(const training::Job& job) {
  const training::Parallelism& p = job.parallelism();
  const bool sharded = p.zero_stage > 0;
  training::Launch launch;
  Arguments out(launch.arguments);
  out.Add("--parallelism.data_parallel_replicate_degree",
          sharded ? p.dp_replicate : p.dp,
          "--parallelism.data_parallel_shard_degree",
          sharded ? job.dp_shard() : 1);
  out.AddIf(sharded, "--parallelism.fsdp_reshard_after_forward",
            p.zero_stage == 3 ? "always" : "never");
  out.Add("--parallelism.tensor_parallel_degree", p.tp,
          "--parallelism.context_parallel_degree", p.cp,
          "--parallelism.pipeline_parallel_degree", p.pp);
  out.AddIf(job.has_experts(), "--parallelism.expert_parallel_degree", p.ep,
            "--parallelism.expert_tensor_parallel_degree", p.etp);
  out.AddIf(p.pp > 1, "--parallelism.pipeline_parallel_schedule",
            p.virtual_stages > 1 ? "Interleaved1F1B" : "1F1B",
            "--parallelism.pipeline_parallel_microbatch_size",
            p.micro_batch_size);
  out.AddIf(p.virtual_stages > 2,
            "--parallelism.pipeline_parallel_layers_per_stage",
            CeilDiv(job.layer_count() + 2, p.pp * p.virtual_stages));
  // A pipeline cuts the local batch itself; without one, gradients accumulate.
  out.Add("--training.local_batch_size",
          p.micro_batch_size * (p.pp > 1 ? job.micro_batches() : 1));
  out.Add("--training.global_batch_size", job.training().global_batch_size,
          "--training.seq_len", job.training().sequence_length);
  AddRecomputation(job, out);
  AddTraining(job, out);
  if (const auto flavor = FindFlavor(job); flavor.ok()) {
    Arguments(launch.model_arguments)
        .Add("--model.name", FindImplementation((*flavor)->model_type)->name,
             "--model.flavor", (*flavor)->name);
  }
  return launch;
}

}  // namespace meshplan::frameworks::torchtitan
