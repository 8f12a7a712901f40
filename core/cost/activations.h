#ifndef MESHPLAN_CORE_COST_ACTIVATIONS_H_
#define MESHPLAN_CORE_COST_ACTIVATIONS_H_

#include <vector>

#include "core/cost/saved_tensors.h"
#include "core/model/block.h"
#include "core/training/execution.h"
#include "core/training/job.h"

namespace meshplan::cost {

// What autograd holds for one block on one device. Bytes are for each token of
// a micro-batch, unless they are called fixed.
struct BlockActivations {
  // What is live while one op runs its backward: the block's saved tensors that
  // are still needed, the gradients between ops, and the op's own temporaries.
  struct Point {
    double bytes;
    double logit_bytes;  // Beside those.
    // The weights whose gradients the block has made by then.
    double gradients;
  };

  double saved_bytes = 0;  // Without recomputation.
  double saved_logit_bytes = 0;
  double selective_bytes = 0;  // With the framework's selective recomputation.
  double input_bytes = 0;      // With full recomputation.
  // The input, if only recomputation keeps it.
  double unsaved_input_bytes = 0;
  double fixed_bytes = 0;  // Copies of weights, saved for each micro-batch.
  // In the order of the backward pass, without those that a later one exceeds.
  std::vector<Point> backward;
  std::vector<ForwardPoint> forward;
};

// `is_layer` tells a layer from the model's ends, which take no adapters and
// keep their precision.
BlockActivations LowerActivations(const training::Job& job,
                                  const training::Kernels& kernels,
                                  const model::Block& block, bool is_layer);

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_ACTIVATIONS_H_
