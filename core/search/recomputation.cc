#include "core/search/recomputation.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/enum_set.h"
#include "core/base/status_macros.h"
#include "core/base/violations.h"
#include "core/cost/lowering.h"
#include "core/cost/memory.h"
#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/training/framework.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/pipeline.h"
#include "core/training/rules.h"
#include "core/training/training.h"

namespace meshplan::search {
namespace {

using cost::Fit;
using training::Job;
using training::Module;
using training::Recompute;

bool HasLatents(const model::Block& layer) {
  return std::ranges::any_of(
      layer.activations, [](const model::Activation& activation) {
        return activation.features.name() == model::DimName::kLatent;
      });
}

class Fitter {
 public:
  Fitter(const Job& job, const training::Pipeline& pipeline,
         cost::Lowerer& lowerer, Budget& budget)
      : job_(job), pipeline_(pipeline), lowerer_(lowerer), budget_(budget) {
    for (const auto [stage, copies] : pipeline.distinct_stages) {
      layers_ = std::max(layers_, pipeline.stages[stage].layer_count);
      work_ += 200 + 100 * pipeline.stages[stage].probes.size();
    }
  }

  // Nothing, if the framework does not allow it.
  absl::StatusOr<std::optional<Judged>> Try(const Recomputation& way) {
    MP_RETURN_IF_ERROR(budget_.Spend(work_));
    MP_ASSIGN_OR_RETURN(Job job, job_.With(way.Over(job_.parallelism())));
    Violations violations;
    CheckRules(job, training::Choices::kRecomputation, violations);
    if (!violations.empty()) return std::nullopt;
    MP_ASSIGN_OR_RETURN(const cost::MemoryVerdict memory,
                        JudgeMemory(job, pipeline_, lowerer_));
    return Judged{std::move(job), memory};
  }

  // `all` fits. Memory falls with each layer that is recomputed, and almost
  // evenly, so a line from `none` to `all` says where to start.
  absl::StatusOr<Judged> FewestLayers(const Judged& none, Judged all) {
    const double excess = none.memory.excess;
    const double share = excess > 0 ? excess / (excess - all.memory.excess) : 1;
    const int64_t guess =
        std::clamp<int64_t>(std::ceil(share * layers_), 1, layers_);
    for (int64_t layers = guess; layers < layers_; ++layers) {
      MP_ASSIGN_OR_RETURN(std::optional<Judged> some,
                          Try({Recompute::kFull, {}, layers}));
      if (!some || some->memory.fit != Fit::kYes) continue;
      all = *std::move(some);
      break;
    }
    for (int64_t layers = guess - 1; layers > 0; --layers) {
      MP_ASSIGN_OR_RETURN(std::optional<Judged> some,
                          Try({Recompute::kFull, {}, layers}));
      if (!some) continue;
      if (some->memory.fit != Fit::kYes) break;
      all = *std::move(some);
    }
    return all;
  }

 private:
  const Job& job_;
  const training::Pipeline& pipeline_;
  cost::Lowerer& lowerer_;
  Budget& budget_;
  int64_t layers_ = 1;  // Of the fullest stage.
  int64_t work_ = 300;
};

}  // namespace

absl::InlinedVector<Recomputation, 6> RecomputationsOf(
    const Job& job, const training::Pins& pins) {
  if (pins.recompute)
    return {{*pins.recompute, pins.recompute_modules, pins.recompute_layers}};
  absl::InlinedVector<Recomputation, 6> ways = {{Recompute::kNone}};
  if (job.traits().recomputes_modules) {
    EnumSet<Module> modules;
    const auto add = [&](bool saves, std::initializer_list<Module> more) {
      if (!saves) return;
      for (const Module module : more) modules.insert(module);
      ways.push_back({Recompute::kSelective, modules});
    };
    // Fused attention has no scores to drop.
    add(job.training().attention == training::AttentionKernel::kMaterialized,
        {Module::kCoreAttention});
    add(job.has_experts(), {Module::kLayernorm, Module::kMoeActivation});
    add(std::ranges::any_of(job.model().layers().kinds, HasLatents),
        {Module::kMlaUpProjection});
    add(true, {job.has_experts() ? Module::kMoe : Module::kMlp});
  } else if (job.traits().recomputation.contains(Recompute::kSelective)) {
    ways.push_back({Recompute::kSelective});
  }
  ways.push_back({Recompute::kFull});
  return ways;
}

absl::StatusOr<absl::InlinedVector<Judged, 2>> FitByRecomputing(
    const Job& job, std::span<const Recomputation> ways,
    const training::Pipeline& pipeline, cost::Lowerer& lowerer,
    Budget& budget) {
  Fitter fitter(job, pipeline, lowerer, budget);
  MP_ASSIGN_OR_RETURN(const std::optional<Judged> first,
                      fitter.Try(ways.front()));
  if (!first) return absl::InlinedVector<Judged, 2>();
  std::optional<Judged> last;
  while (first->memory.fit != Fit::kYes && !last && ways.size() > 1) {
    MP_ASSIGN_OR_RETURN(last, fitter.Try(ways.back()));
    ways = ways.first(ways.size() - 1);
  }
  if (!last) return absl::InlinedVector<Judged, 2>{*first};
  if (last->memory.fit == Fit::kNo)
    return absl::InlinedVector<Judged, 2>{*last};

  absl::InlinedVector<Judged, 2> found;
  const bool safe = last->memory.fit == Fit::kYes;
  if (!safe && first->memory.fit != Fit::kNo) found.push_back(*first);
  for (const Recomputation& way : ways.subspan(1)) {
    MP_ASSIGN_OR_RETURN(std::optional<Judged> judged, fitter.Try(way));
    if (!judged || judged->memory.fit > last->memory.fit) continue;
    found.push_back(*std::move(judged));
    if (safe) break;
  }
  if (safe && last->job.parallelism().recompute == Recompute::kFull &&
      job.traits().recomputes_some_layers) {
    MP_ASSIGN_OR_RETURN(last, fitter.FewestLayers(*first, *last));
  }
  found.push_back(*std::move(last));
  return found;
}

}  // namespace meshplan::search
