#include "core/cost/activations.h"

#include <algorithm>
#include <vector>

#include "core/base/enum_set.h"
#include "core/cost/block_sizes.h"
#include "core/cost/saved_tensors.h"
#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/model/op.h"
#include "core/training/execution.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"

namespace meshplan::cost {
namespace {

using model::Block;
using model::Op;
using model::Role;
using model::Value;
using training::Module;
using Function = model::Elementwise::Function;

// Whether recomputing `modules` drops a saved tensor.
bool IsDropped(const Block& block, const SavedTensor& tensor,
               EnumSet<Module> modules) {
  const Op& saver = block.ops[tensor.first_op];
  const int made_by =
      tensor.value < 0 ? -1 : block.activations[tensor.value].producer;
  const Op* producer = made_by < 0 ? nullptr : &block.ops[made_by];
  const auto feeds = [&](const auto& is_wanted) {
    return std::ranges::any_of(block.ops, [&](const Op& op) {
      return std::ranges::count(op.inputs, tensor.value) > 0 && is_wanted(op);
    });
  };
  const auto makes_latent = [&](const Op& op) {
    return op.As<model::Linear>() &&
           block.FeaturesOf(op.output).name() == model::DimName::kLatent;
  };
  if (producer != nullptr && producer->role == Role::kResidual) {
    // A norm before a single product is a part of that product's kernel.
    const bool alone = feeds(makes_latent) || feeds([](const Op& op) {
                         return op.role == Role::kRouter;
                       });
    return producer->As<model::Norm>() &&
           (alone ? modules.contains(Module::kLayernorm)
                  : saver.role == Role::kMlp && modules.contains(Module::kMlp));
  }
  if (saver.As<model::Attention>()) {
    if (tensor.value < 0)
      return tensor.of_scores && modules.contains(Module::kCoreAttention);
    return producer != &saver && modules.contains(Module::kMlaUpProjection) &&
           std::ranges::any_of(block.ops, makes_latent);
  }
  if (saver.role == Role::kMlp) return modules.contains(Module::kMlp);
  if (saver.role == Role::kExperts && saver.As<model::Linear>() &&
      block.FeaturesOf(saver.inputs[0]).name() == model::DimName::kMlp &&
      modules.contains(Module::kMoeActivation)) {
    return true;
  }
  return modules.contains(Module::kMoe) &&
         (saver.role == Role::kExperts || saver.role == Role::kRouter ||
          saver.role == Role::kSharedExperts);
}

// The layer's input, and the outputs of attention, of the collectives, and of
// the first, third, ... product. A router's and the experts' do not count.
double EverySecondProductBytes(const training::Job& job,
                               const training::Kernels& kernels,
                               const Block& block) {
  const BlockSizes sizes(job, block);
  const double tp = job.parallelism().tp;
  double bytes = 2 * sizes.Elements(0);
  int products = 0;
  for (const Op& op : block.ops) {
    const double output = 2 * sizes.Elements(op.output);
    if (op.As<model::Attention>()) {
      bytes += output + 4 * block.FeaturesOf(op.output).count() / tp;
    } else if (op.As<model::Dispatch>() || op.As<model::Combine>()) {
      const Value rows = op.As<model::Combine>() ? op.inputs[0] : op.output;
      if (kernels.selective_keeps_exchanges && job.parallelism().ep > 1) {
        bytes += 2 * sizes.Elements(rows);
      }
    } else if (op.As<model::Linear>() && op.role != Role::kRouter &&
               op.role != Role::kExperts) {
      // A partial sum is whole, until its reduce-scatter, which is kept too.
      if (++products % 2 == 1) bytes += 2 * sizes.Features(op.output);
      if (tp > 1 && sizes.IsCut(op.inputs[0])) bytes += output;
    }
  }
  return bytes;
}

// Plays the backward pass. A value's gradient lives from its last reader's
// backward to its producer's, and a saved tensor until its first saver's.
std::vector<BlockActivations::Point> PlayBackward(const Block& block,
                                                  const SavedTensors& saved) {
  // A sum hands the same tensor on to both terms, so gradients are named by the
  // value that they were made for.
  std::vector<Value> gradient_of(block.activations.size(), -1);
  gradient_of[block.ops.back().output] = block.ops.back().output;
  std::vector<BlockActivations::Point> points;
  double weights = 0;
  for (int index = block.ops.size() - 1; index >= 0; --index) {
    const Op& op = block.ops[index];
    if (!op.differentiated || gradient_of[op.output] < 0) continue;
    const OpBackward& backward = saved.ops[index];
    const bool is_loss = op.As<model::Loss>() != nullptr;
    weights += backward.gradients;
    BlockActivations::Point point = {0, 0, weights};
    const auto hold = [&](double bytes, bool of_logits) {
      (of_logits ? point.logit_bytes : point.bytes) += bytes;
    };
    const auto is_logits = [&](Value value) {
      return block.FeaturesOf(value).name() == model::DimName::kVocab;
    };
    hold(backward.workspace_bytes, is_loss);
    for (const SavedTensor& tensor : saved.tensors) {
      if (tensor.first_op <= index) hold(tensor.bytes, tensor.of_logits);
    }
    const bool hands_on = op.Computes(Function::kAdd);
    for (const Value input : op.inputs) {
      if (gradient_of[input] < 0) {
        gradient_of[input] = hands_on ? gradient_of[op.output] : input;
      } else if (!hands_on && !op.Computes(Function::kView)) {
        hold(saved.value_bytes[input],
             is_logits(input));  // Before it is added.
      }
    }
    std::vector<bool> live(gradient_of.size());
    for (const Value gradient : gradient_of) {
      // The loss's workspace stands for the gradient that it makes.
      if (gradient < 0 || live[gradient] || is_loss) continue;
      live[gradient] = true;
      hold(saved.value_bytes[gradient], is_logits(gradient));
    }
    gradient_of[op.output] = -1;

    const double total = point.bytes + point.logit_bytes;
    while (!points.empty() &&
           points.back().bytes + points.back().logit_bytes <= total) {
      points.pop_back();
    }
    points.push_back(point);
  }
  return points;
}

}  // namespace

BlockActivations LowerActivations(const training::Job& job,
                                  const training::Kernels& kernels,
                                  const Block& block, bool is_layer) {
  if (block.ops.empty()) return {};
  const SavedTensors saved = SaveTensors(job, kernels, block, is_layer);
  BlockActivations activations = {.input_bytes = saved.value_bytes[0],
                                  .unsaved_input_bytes = saved.value_bytes[0],
                                  .fixed_bytes = saved.fixed_bytes,
                                  .backward = PlayBackward(block, saved),
                                  .forward = saved.forward};
  for (const SavedTensor& tensor : saved.tensors) {
    if (tensor.value == 0) activations.unsaved_input_bytes = 0;
    (tensor.of_logits ? activations.saved_logit_bytes
                      : activations.saved_bytes) += tensor.bytes;
    if (!IsDropped(block, tensor, job.recomputed_modules())) {
      activations.selective_bytes += tensor.bytes;
    }
  }
  if (kernels.selective == training::Kernels::Selective::kEverySecondProduct) {
    activations.selective_bytes = EverySecondProductBytes(job, kernels, block);
  }
  return activations;
}

}  // namespace meshplan::cost
