#ifndef MESHPLAN_CORE_COST_BLOCK_SIZES_H_
#define MESHPLAN_CORE_COST_BLOCK_SIZES_H_

#include <algorithm>
#include <cstdint>

#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/model/op.h"
#include "core/training/job.h"

namespace meshplan::cost {

// How much of each activation of a block one device has, for each token of its
// micro-batch. The arguments must outlive it.
class BlockSizes {
 public:
  BlockSizes(const training::Job& job, const model::Block& block)
      : job_(job), block_(block) {}

  // Whether tp, or for routed rows etp, cuts its features.
  bool IsCut(model::Value value) const {
    return job_.Cuts(block_.FeaturesOf(value).name());
  }
  bool IsRouted(model::Value value) const {
    return block_.activations[value].routed_rows > 0;
  }

  // With routing in balance, a device gets the rows that it sends: those of its
  // share of the tokens. The ranks of etp then gather theirs.
  double Rows(model::Value value) const {
    if (!IsRouted(value))
      return IsCut(value) ? 1 : 1.0 / job_.sequence_shards();
    const model::Dispatch& dispatch = *job_.model().dispatch();
    const double rows =
        dispatch.runs_all_experts && job_.traits().runs_transformers
            ? dispatch.experts
            : block_.activations[value].routed_rows;
    return rows * job_.expert_tp() / job_.parallelism().tp;
  }
  double Features(model::Value value) const {
    const model::Dim& dim = block_.FeaturesOf(value);
    const double size = dim.name() == model::DimName::kVocab
                            ? job_.PadVocabulary(dim.size())
                            : dim.size();
    if (!IsCut(value)) return size;
    if (IsRouted(value)) return size / job_.expert_tp();
    // Ranks that share a KV head each have all of it.
    const int64_t tp = job_.parallelism().tp;
    return size / (dim.name() == model::DimName::kKvHeads
                       ? std::clamp<int64_t>(dim.count(), 1, tp)
                       : tp);
  }
  double Elements(model::Value value) const {
    return Rows(value) * Features(value);
  }

 private:
  const training::Job& job_;
  const model::Block& block_;
};

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_BLOCK_SIZES_H_
