#ifndef MESHPLAN_CORE_MODEL_MODULES_WIRING_H_
#define MESHPLAN_CORE_MODEL_MODULES_WIRING_H_

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/modules/decoder.h"
#include "core/model/op.h"

namespace meshplan::model {

// How a layer's mixer and MLP join the residual stream. The defaults are
// Llama's: x + mixer(norm(x)), and then x + mlp(norm(x)).
struct Wiring {
  // Where the norms' parameters stand among the layer's.
  enum class Order { kNormsLast, kNormsFirst, kAsRun };

  // With a norm on each side of both parts, by Gemma's names.
  static Wiring Sandwich(const Norm& norm);

  Value operator()(BlockBuilder layer, Value x, const Sublayer& mixer,
                   const Sublayer& mlp) const;
  // For Decoder::Layers, where all layers are alike.
  Sublayer Around(Sublayer mixer, Sublayer mlp) const;

  Norm norm;
  // The norms' names; null where there is none.
  const char* before_mixer = "input_layernorm";
  const char* after_mixer = nullptr;
  const char* before_mlp = "post_attention_layernorm";
  const char* after_mlp = nullptr;
  // Both parts read the layer's input. An MLP without a norm before it shares
  // the mixer's.
  bool parallel = false;
  // Of each part's output.
  double scale = 1;
  double dropout = 0;
  Order order = Order::kNormsLast;
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_WIRING_H_
