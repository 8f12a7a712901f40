#include "core/training/pipeline.h"

#include <cstdint>
#include <vector>

#include "core/model/architecture.h"
#include "core/training/framework.h"
#include "core/training/job.h"

namespace meshplan::training {

Pipeline::Pipeline(const Job& job) {
  const model::Stack& layers = job.model().layers();
  const LayerSplit split = job.framework().SplitLayers(job);
  head_stage = split.head_stage;
  stages.assign(job.parallelism().pp,
                {0, absl::InlinedVector<int64_t, 4>(layers.kinds.size())});
  chunks.reserve(split.chunk_sizes.size());
  int64_t layer = 0;
  for (const int64_t size : split.chunk_sizes) {
    Stage& stage = stages[chunks.size() % stages.size()];
    chunks.push_back({layer, layer + size});
    stage.layer_count += size;
    for (; layer < chunks.back().end; ++layer) {
      ++stage.layers_of_kind[layers.kind_of_layer[layer]];
    }
  }
  // The ends are unlike the rest, and so is a stage that runs the loss after
  // the head's.
  const auto is_plain = [&](int64_t stage) {
    return stage > 0 && stage < head_stage;
  };
  for (int64_t stage = 0; stage < std::ssize(stages); ++stage) {
    if (is_plain(stage) && is_plain(stage - 1) &&
        stages[stage].layers_of_kind == stages[stage - 1].layers_of_kind) {
      ++distinct_stages.back().copies;
    } else {
      distinct_stages.push_back({stage, 1});
    }
  }
}

LayerSplit SplitEvenly(const Job& job, bool count_ends) {
  const Parallelism& p = job.parallelism();
  const int64_t chunks = p.pp * p.virtual_stages;
  count_ends &= chunks <= job.layer_count() + 2;
  const int64_t units = job.layer_count() + (count_ends ? 2 : 0);
  std::vector<int64_t> sizes(chunks);
  for (int64_t i = 0; i < chunks; ++i) {
    sizes[i] = units / chunks + (i < units % chunks);
  }
  sizes.front() -= count_ends;
  sizes.back() -= count_ends;
  return {std::move(sizes), p.pp - 1};
}

}  // namespace meshplan::training
