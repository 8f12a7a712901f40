#ifndef MESHPLAN_CORE_SEARCH_RECOMPUTATION_H_
#define MESHPLAN_CORE_SEARCH_RECOMPUTATION_H_

#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/enum_set.h"
#include "core/cost/lowering.h"
#include "core/cost/memory.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/pipeline.h"

namespace meshplan::search {

// One way to trade time for memory.
struct Recomputation {
  training::Parallelism Over(training::Parallelism p) const {
    p.recompute = recompute;
    p.recompute_modules = modules;
    p.recompute_layers = layers;
    return p;
  }

  training::Recompute recompute;
  EnumSet<training::Module> modules = {};
  int64_t layers = 0;
};

// Those that the job's framework has for its model, or the one that is pinned.
// Each saves more than the one before, and takes longer.
absl::InlinedVector<Recomputation, 6> RecomputationsOf(
    const training::Job& job, const training::Pins& pins);

struct Judged {
  training::Job job;
  cost::MemoryVerdict memory;
};

// The job with those of `ways` that may be the fastest to fit, and with the
// fewest whole layers that do. It has the first of them already. If none fits,
// this gives the nearest miss, and nothing if the first breaks a rule.
absl::StatusOr<absl::InlinedVector<Judged, 2>> FitByRecomputing(
    const training::Job& job, std::span<const Recomputation> ways,
    const training::Pipeline& pipeline, cost::Lowerer& lowerer, Budget& budget);

}  // namespace meshplan::search

#endif  // MESHPLAN_CORE_SEARCH_RECOMPUTATION_H_
