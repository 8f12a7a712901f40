#ifndef MESHPLAN_CORE_TRAINING_PIPELINE_H_
#define MESHPLAN_CORE_TRAINING_PIPELINE_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/base/arithmetic.h"
#include "core/training/framework.h"
#include "core/training/job.h"

namespace meshplan::training {

// Where the job's framework puts each layer. Chunk i runs on stage i mod pp,
// and the embedding on stage 0.
struct Pipeline {
  using KindCounts = absl::InlinedVector<int64_t, 4>;

  // A layer in whose backward pass its stage may hold the most. From layer to
  // layer of a kind memory changes evenly, so those are the two first and the
  // two last.
  struct Probe {
    int kind;
    int kind_below;  // Of its neighbours on the stage; -1 if there is none.
    int kind_above;
    KindCounts layers_above;
  };

  struct Stage {
    int64_t layer_count = 0;
    KindCounts
        layers_of_kind;  // With the prediction layers, which are of the last.
    absl::InlinedVector<Probe, 4> probes = {};  // From the lowest.
  };

  // The first of consecutive stages that hold the same, and their number. A
  // later one has fewer micro-batches in flight, and otherwise costs the same.
  struct DistinctStage {
    int64_t stage;
    int64_t copies;
  };

  explicit Pipeline(const Job& job);

  // To charge a budget with before one is made or walked.
  static int64_t WorkOf(const Job& job);

  std::vector<Range> chunks;
  std::vector<Stage> stages;
  std::vector<DistinctStage> distinct_stages;
  int64_t head_stage = 0;  // Usually the last.
};

// Chunks as equal as they can be, the larger ones first. With `count_ends`, the
// embedding, the head and each prediction layer take a layer's place, if there
// is room.
LayerSplit SplitEvenly(const Job& job, bool count_ends);

}  // namespace meshplan::training

#endif  // MESHPLAN_CORE_TRAINING_PIPELINE_H_
