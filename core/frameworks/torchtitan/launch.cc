#include "core/frameworks/torchtitan/launch.h"

#include <array>

#include "core/base/arithmetic.h"
#include "core/frameworks/arguments.h"
#include "core/frameworks/torchtitan/flavors.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"

namespace meshplan::frameworks::torchtitan {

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
            "--parallelism.expert_tensor_parallel_degree", 1);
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
  out.Add(
      "--activation_checkpoint.mode",
      std::array{"none", "selective", "full"}[static_cast<int>(p.recompute)]);
  out.AddIf(p.recompute == training::Recompute::kSelective,
            "--activation_checkpoint.selective_ac_option", "op");
  if (const auto flavor = FindFlavor(job); flavor.ok()) {
    Arguments(launch.model_arguments)
        .Add("--model.name", FindImplementation((*flavor)->model_type)->name,
             "--model.flavor", (*flavor)->name);
  }
  return launch;
}

}  // namespace meshplan::frameworks::torchtitan
