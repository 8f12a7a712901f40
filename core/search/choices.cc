#include "core/search/choices.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/enum_set.h"
#include "core/base/factors.h"
#include "core/base/status_macros.h"
#include "core/base/violations.h"
#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/precision.h"
#include "core/training/rules.h"

namespace meshplan::search {
namespace {

using training::Job;
using training::Pins;

constexpr int64_t kMaxVirtualStages = 8;

// Beyond that, ranks would share a head.
int64_t FewestHeads(const Job& job) {
  int64_t fewest = job.device_count();
  for (const model::Block& block : job.model().layers().kinds) {
    for (const model::Parameter& parameter : block.parameters) {
      for (const model::Dim& dim : parameter.dims) {
        for (const model::Dim::Part& part : dim.parts()) {
          if (part.name == model::DimName::kHeads ||
              part.name == model::DimName::kKvHeads) {
            fewest = std::min(fewest, std::max<int64_t>(part.count, 1));
          }
        }
      }
    }
  }
  return fewest;
}

}  // namespace

MaxDegrees::MaxDegrees(const Job& job, const Pins& pins)
    : tp(FewestHeads(job)),
      pp(job.traits().zero_stages_in_pipeline.empty()
             ? 1
             : std::min(
                   job.layer_count(),
                   training::kMaxChunks / pins.virtual_stages.value_or(1))),
      cp(job.traits().context_parallel ? job.device_count() : 1),
      ep(job.traits().expert_parallel && job.has_experts()
             ? job.model().dispatch()->experts
             : 1) {}

Values<bool> SequenceParallelChoices(const Job& job, const Pins& pins) {
  using Mode = training::FrameworkTraits::SequenceParallel;
  const Mode mode = job.traits().sequence_parallel;
  return PinnedOr(
      pins.sequence_parallel,
      job.parallelism().tp == 1 || mode == Mode::kNever ? Values<bool>{false}
      : mode == Mode::kAlways || job.has_experts() ? Values<bool>{true}
                                                   : Values<bool>{true, false});
}

Values<int64_t> VirtualStageChoices(const Job& job, const Pins& pins) {
  const int64_t pp = job.parallelism().pp;
  Values<int64_t> values = {1};
  while (pp > 1 && job.traits().interleaves &&
         values.back() <
             std::min({job.layer_count() / pp, kMaxVirtualStages})) {
    values.push_back(values.back() + 1);
  }
  return PinnedOr(pins.virtual_stages, std::move(values));
}

Values<int64_t> ZeroStageChoices(const Job& job, const Pins& pins,
                                 const Job* resumes) {
  const EnumSet<int64_t> offered = training::ZeroStagesOf(job);
  // With nothing to shard over, the stages differ only in their checkpoints.
  // Some settings need a stage, though.
  const bool all_alike =
      resumes == nullptr && job.training().features.empty() &&
      job.training().precision == training::Precision::kBf16 &&
      job.state_shards() == 1 && (!job.has_experts() || job.expert_dp() == 1);
  Values<int64_t> values;
  for (int64_t stage = 0; stage <= 3; ++stage) {
    if (offered.contains(stage) && (values.empty() || !all_alike)) {
      values.push_back(stage);
    }
  }
  return PinnedOr(pins.zero_stage, std::move(values));
}

absl::StatusOr<std::vector<int64_t>> ReplicaChoices(const Job& job,
                                                    const Pins& pins,
                                                    Budget& budget) {
  const training::Parallelism& p = job.parallelism();
  MP_ASSIGN_OR_RETURN(
      std::vector<int64_t> values,
      Divisors(job.traits().replicates_shards ? p.dp : 1, budget));
  // Replicas of a state that is not sharded at all are ZeRO 0.
  if (values.size() > 1 && p.cp == 1) values.pop_back();
  return PinnedOr(pins.dp_replicate, std::move(values));
}

bool IsPinned(const Violations& doubts, const Pins& pins) {
  return std::ranges::all_of(doubts.items(), [&](const Violation& doubt) {
    return (doubt.field == "parallelism.zero_stage" && pins.zero_stage) ||
           (doubt.field == "parallelism.pp" && pins.pp) ||
           (doubt.field == "parallelism.tp" && pins.tp) ||
           (doubt.field == "parallelism.cp" && pins.cp) ||
           doubt.field.starts_with("training.");
  });
}

}  // namespace meshplan::search
