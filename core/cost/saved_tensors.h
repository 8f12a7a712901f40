#ifndef MESHPLAN_CORE_COST_SAVED_TENSORS_H_
#define MESHPLAN_CORE_COST_SAVED_TENSORS_H_

#include <vector>

#include "core/model/block.h"
#include "core/training/execution.h"
#include "core/training/job.h"

namespace meshplan::cost {

// What each op of a block saves for its backward pass, and needs in it. Bytes
// are those of one device, for each token of a micro-batch.

struct SavedTensor {
  double bytes;
  int first_op;             // Of those that save it.
  model::Value value = -1;  // What it is or copies, if that is an activation.
  bool of_scores = false;
  bool of_logits = false;
};

struct OpBackward {
  double workspace_bytes = 0;
  double gradients = 0;  // Elements of its trained weights.
};

// What is live at an op whose forward pass may hold more than the backward
// does.
struct ForwardPoint {
  double bytes;
  double logit_bytes = 0;  // Beside those.
  double fixed_bytes = 0;  // Not for each token.
};

struct SavedTensors {
  std::vector<SavedTensor> tensors;
  std::vector<OpBackward> ops;
  std::vector<ForwardPoint> forward;
  std::vector<double> value_bytes;  // Of each activation, saved or not.
  double fixed_bytes = 0;           // Not for each token.
};

SavedTensors SaveTensors(const training::Job& job,
                         const training::Kernels& kernels,
                         const model::Block& block, bool is_layer);

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_SAVED_TENSORS_H_
