#include "core/cost/state.h"

#include <algorithm>
#include <cstdint>

#include "core/base/arithmetic.h"
#include "core/cost/parameters.h"
#include "core/training/execution.h"
#include "core/training/job.h"
#include "core/training/optimizer.h"
#include "core/training/training.h"

namespace meshplan::cost {
namespace {

using training::StateKind;

// bitsandbytes' 4 bits have a one-byte scale for each 64 weights, and a float32
// for each 256 of those. FSDP does not shard them.
constexpr double kScaleBytes = 1.0 / 64 + 4.0 / (64 * 256);

BlockState StateOf(const training::Job& job, const training::Kernels& kernels,
                   const training::Runtime& runtime,
                   const BlockParameters& block) {
  const training::Optimizer& optimizer = OptimizerOf(job.training().optimizer);
  const training::Lora* lora = job.training().lora.get();
  BlockState state;
  for (const LocalTensor& tensor : block.tensors) {
    const double elements = tensor.shape.elements();
    if (elements == 0) continue;
    const int64_t shards =
        tensor.of_experts ? job.expert_dp() : job.state_shards();
    // Under ep, more shards than experts cut the experts' rows instead.
    const bool pads = runtime.units.pads_rows &&
                      !(tensor.of_experts && job.parallelism().ep > 1 &&
                        shards > tensor.first_dim);
    const double padded = pads ? elements / tensor.first_dim *
                                     CeilDiv(tensor.first_dim, shards) * shards
                               : elements;
    const auto hold = [&](StateKind kind, double bytes_each, double& item) {
      (kind.on_host ? state.host : item) +=
          bytes_each * (kind.sharded ? padded / shards : elements);
    };

    double weight = tensor.trained ? runtime.weights.bytes : 2;
    double gathered = runtime.units.gathered_bytes;
    if (tensor.quantizable && lora != nullptr && lora->base_bits < 16 &&
        (!tensor.of_experts || kernels.quantizes_experts)) {
      weight = lora->base_bits / 8.0;
      gathered = std::min(gathered, weight);
      // At 8 bits each row has a float32 scale.
      state.weights +=
          elements *
          (lora->base_bits == 4 ? kScaleBytes : 4 / tensor.shape.columns);
    } else if (tensor.quantizable && runtime.quantized_weight_bytes > 0) {
      weight = runtime.quantized_weight_bytes;
    }
    hold(runtime.weights, weight, state.weights);
    state.gathered += gathered * padded;
    state.parameters += elements;
    state.largest = std::max(state.largest, elements);
    if (!tensor.trained) continue;

    const double moment = optimizer.moment_bytes > 0 ? optimizer.moment_bytes
                                                     : runtime.moments.bytes;
    const double moments =
        moment * optimizer.moments(tensor.shape.hidden).size() +
        (optimizer.factor_bytes
             ? optimizer.factor_bytes(tensor.shape) / elements
             : 0);
    hold(runtime.gradients, runtime.gradients.bytes, state.gradients);
    hold(runtime.master_weights, runtime.master_weights.bytes, state.optimizer);
    hold(runtime.moments, moments, state.optimizer);
    state.reduced += runtime.units.reduced_bytes * padded;
    state.trained += elements;
    state.owned += runtime.moments.sharded ? padded / shards : elements;
    if (optimizer.owns_whole_matrices && tensor.shape.hidden) {
      state.largest_matrix_state =
          std::max(state.largest_matrix_state,
                   (moments + runtime.master_weights.bytes) *
                       tensor.shape.rows * tensor.shape.columns);
    }
  }
  return state;
}

}  // namespace

void BlockState::Add(const BlockState& other, double copies) {
  if (copies == 0) return;
  weights += copies * other.weights;
  gradients += copies * other.gradients;
  optimizer += copies * other.optimizer;
  host += copies * other.host;
  gathered += copies * other.gathered;
  reduced += copies * other.reduced;
  parameters += copies * other.parameters;
  trained += copies * other.trained;
  owned += copies * other.owned;
  largest = std::max(largest, other.largest);
  largest_matrix_state =
      std::max(largest_matrix_state, other.largest_matrix_state);
}

ModelState::ModelState(const training::Job& job,
                       const training::Kernels& kernels,
                       const training::Runtime& runtime,
                       const ModelParameters& parameters)
    : embedding(StateOf(job, kernels, runtime, parameters.embedding)),
      towers(StateOf(job, kernels, runtime, parameters.towers)),
      head(StateOf(job, kernels, runtime, parameters.head)),
      token_table(StateOf(job, kernels, runtime, parameters.token_table)),
      prediction(StateOf(job, kernels, runtime, parameters.prediction)) {
  for (const BlockParameters& layer : parameters.layers) {
    layers.push_back(StateOf(job, kernels, runtime, layer));
  }
  for (const int kind : job.model().layers().kind_of_layer)
    all_layers.Add(layers[kind]);
  min_layer_bytes = std::ranges::min(layers, {}, &BlockState::bytes).bytes();
}

}  // namespace meshplan::cost
