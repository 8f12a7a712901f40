#include "core/frameworks/torchtitan/torchtitan.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "core/base/arithmetic.h"
#include "core/base/violations.h"
#include "core/frameworks/arguments.h"
#include "core/frameworks/decoder_shape.h"
#include "core/frameworks/torchtitan/flavors.h"
#include "core/frameworks/torchtitan/launch.h"
#include "core/training/execution.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/pipeline.h"
#include "core/training/rules.h"

namespace meshplan::frameworks::torchtitan {
namespace {

using training::AddUnsupported;
using training::Choices;
using training::Job;
using training::Parallelism;
using training::Recompute;
using training::RequireDivides;

constexpr training::FrameworkTraits kTraits = {
    .name = "torchtitan",
    .release = "v0.2.2",
    .families = kFamilies,
    .defaults = {.zero_stage = 3, .sequence_parallel = true},
    .zero_stages = {0, 2, 3},
    .zero_stages_in_pipeline = {2, 3},
    .model_parallelism_needs_fsdp = true,
    .replicates_shards = true,
    .context_parallel = true,
    .expert_parallel = true,
    .interleaves = true,
    .sequence_parallel = training::FrameworkTraits::SequenceParallel::kAlways,
    .recomputation = {Recompute::kNone, Recompute::kSelective,
                      Recompute::kFull},
    .tp_cuts_experts_without_ep = true};

void CheckDegrees(const Job& job, Violations& violations) {
  const Parallelism& p = job.parallelism();
  RequireDivides("SEQUENCE_NOT_DIVISIBLE", "training.sequence_length",
                 "2 x cp x tp", 2 * p.cp * p.tp, "the sequence length",
                 job.training().sequence_length, violations);
  if (p.pp * p.cp == 1) return;
  const Implementation* code = FindImplementation(job.model().model_type());
  if (p.pp > 1 && job.model().architecture().tied) {
    AddUnsupported(job, violations, "parallelism.pp",
                   "does not keep tied embeddings equal across stages");
  } else if (p.pp > 1 && code != nullptr && !code->pipelines) {
    AddUnsupported(job, violations, "parallelism.pp", "has no pipeline for ",
                   code->name);
  }
  if (p.cp > 1 && code != nullptr && !code->context_parallel) {
    AddUnsupported(job, violations, "parallelism.cp",
                   "has no context parallelism for ", code->name);
  }
}

void CheckPipeline(const Job& job, Violations& violations) {
  const Parallelism& p = job.parallelism();
  if (p.pp == 1) return;
  if (p.virtual_stages == 1) {
    training::RequireMicroBatches(job, p.pp, violations);
  } else {
    RequireDivides("MICRO_BATCHES_NOT_DIVISIBLE", "parallelism.virtual_stages",
                   "the number of interleaved rounds",
                   std::max<int64_t>(1, job.micro_batches() / p.pp),
                   "the micro-batches of a step", job.micro_batches(),
                   violations);
  }
  // The embedding and the head count as layers. Above two chunks a rank, their
  // number follows from a number of layers a chunk.
  const int64_t units = job.layer_count() + 2;
  const int64_t chunks = p.pp * p.virtual_stages;
  if (chunks > units || (p.virtual_stages > 2 &&
                         CeilDiv(units, CeilDiv(units, chunks)) != chunks)) {
    violations.Add("STAGE_COUNT", "parallelism.pp", "torchtitan cannot cut ",
                   job.layer_count(),
                   " layers into pp x virtual_stages = ", chunks, " chunks");
  }
}

// With ep, and more shards than a device has experts, FSDP cuts the experts'
// second dim. FSDP2 cuts only the first one unevenly.
void CheckExpertShards(const Job& job, Violations& violations) {
  const int64_t ep = job.parallelism().ep;
  if (ep == 1 || !job.has_experts() ||
      job.expert_dp() * ep <= job.model().dispatch()->experts) {
    return;
  }
  const DecoderShape shape(job.model());
  for (const int64_t size : {shape.expert_width, shape.hidden}) {
    if (size % job.expert_dp() == 0) continue;
    return RequireDivides("EP_NOT_DIVISIBLE", "parallelism.ep",
                          "the experts' FSDP degree", job.expert_dp(),
                          "their matrices' rows", size, violations);
  }
}

class Torchtitan final : public training::Framework {
 public:
  Torchtitan() : Framework(kTraits) {}

  void Check(const Job& job, Choices choices,
             Violations& violations) const override {
    if (choices == Choices::kDegrees) CheckDegrees(job, violations);
    if (choices == Choices::kSchedule) CheckPipeline(job, violations);
    if (choices == Choices::kStateSharding) CheckExpertShards(job, violations);
  }

  void AddCaveats(const Job& job, Violations& caveats) const override {
    if (const auto flavor = FindFlavor(job);
        !flavor.ok() && training::ShipsFamily(job)) {
      caveats.Add("NO_MODEL_ARGUMENTS", "model",
                  "no model arguments: ", flavor.status().message());
    }
    caveats.Add("UNMEASURED", "training.framework",
                "no torchtitan run was fitted");
  }

  training::LayerSplit SplitLayers(const Job& job) const override {
    return training::SplitEvenly(job, /*count_ends=*/true);
  }

  training::Kernels KernelsOf(const Job&) const override {
    return {.selective = training::Kernels::Selective::kEverySecondProduct,
            // Its log-softmax holds three float32 tensors in the backward.
            .logit_bytes = 14};
  }

  training::Runtime RuntimeOf(const Job& job) const override {
    const Parallelism& p = job.parallelism();
    const bool sharded = p.zero_stage > 0;
    const bool reshards = p.zero_stage == 3;
    // FSDP's float32 shards are the master weights; bfloat16 ones are gathered.
    // A pipeline sums gradients only after the last micro-batch.
    return {.weights = {4, sharded},
            .gradients = {4, sharded},
            .master_weights = false,
            .optimizer_sharded = sharded,
            .stage_buffer_bytes =
                (reshards ? 0 : 2.0) + (sharded && p.pp > 1 ? 4 : 0),
            .layer_buffer_bytes = reshards ? 4.0 : 0,
            .embedding_buffer_bytes = reshards ? 2.0 : 0,
            .largest_unit_buffer_bytes = sharded && p.pp == 1 ? 6.0 : 0,
            .reduces_each_micro_batch = p.zero_stage >= 2 && p.pp == 1};
  }

  training::Launch LaunchOf(const Job& job) const override {
    return WriteLaunch(job);
  }

  // Its distributed checkpoints load in any layout.
  void CheckResume(const Job&, const Job&, Choices,
                   Violations&) const override {}

  void PrepareResume(const Job& saved, const Job& next, bool,
                     training::Launch& launch, Violations& caveats,
                     Violations&) const override {
    if (saved.parallelism().dp == next.parallelism().dp) return;
    Arguments(launch.arguments)
        .Add("--checkpoint.exclude_from_loading", "dataloader");
    caveats.Add("CHECKPOINT", "parallelism.dp",
                "torchtitan's data loader cannot resume at another dp, so it "
                "starts its data anew");
  }
};

}  // namespace

std::span<const training::Framework* const> Releases() {
  static const absl::NoDestructor<Torchtitan> release;
  static const training::Framework* const kReleases[] = {release.get()};
  return kReleases;
}

}  // namespace meshplan::frameworks::torchtitan
