#ifndef MESHPLAN_CORE_TRAINING_EXECUTION_H_
#define MESHPLAN_CORE_TRAINING_EXECUTION_H_

#include <cstdint>

namespace meshplan::training {

// How a framework runs a job, in terms that name no framework. The cost model
// reads nothing else of it.

// How ops become kernels.
struct Kernels {
  enum class Selective {
    kAttentionScores,
    kEverySecondProduct,  // It keeps those products' outputs, and attention's.
  };

  Selective selective = Selective::kAttentionScores;
  // An activation and the gate's product are one kernel.
  bool fuses_gate = false;
  // Keys, values and attention's output are kept twice, in two memory orders.
  bool copies_attention = false;
  // Under sequence parallelism the backward gathers a product's input again,
  // and nothing hides that.
  bool regathers_inputs = false;
  // The most that the loss holds for each logit.
  double logit_bytes = 8;
};

// One kind of state that each parameter has.
struct StateKind {
  double bytes;  // Of one element.
  bool sharded;  // Over the devices of ZeRO.
};

// Where state lives, and when it moves.
struct Runtime {
  StateKind weights;
  StateKind gradients;
  // The optimizer has a float32 copy of the weights.
  bool master_weights = true;
  bool optimizer_sharded = false;

  // Bytes for each of a stage's parameters, and of its largest layer and its
  // embedding, that wait to be used or summed.
  double stage_buffer_bytes = 0;
  double layer_buffer_bytes = 0;
  double embedding_buffer_bytes = 0;
  double largest_unit_buffer_bytes = 0;

  // Gradients are summed over the shards after every micro-batch.
  bool reduces_each_micro_batch = false;
  // Each micro-batch's gradients are made whole, and then added to their sum.
  bool accumulates_apart = false;
  // The sum waits for the whole backward, and weights are gathered one by one.
  bool reduces_after_backward = false;

  // tp's buffers are held for each micro-batch in flight.
  bool holds_tp_buffers = false;
  // The host runs ahead, so the allocator caches gathered inputs.
  bool caches_inputs = false;
  // Times that the host stalls in each layer.
  int64_t stalls = 0;
};

}  // namespace meshplan::training

#endif  // MESHPLAN_CORE_TRAINING_EXECUTION_H_
