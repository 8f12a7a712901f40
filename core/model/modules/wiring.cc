#include "core/model/modules/wiring.h"

#include <utility>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/modules/decoder.h"
#include "core/model/op.h"

namespace meshplan::model {

Wiring Wiring::Sandwich(const Norm& norm) {
  return {.norm = norm,
          .after_mixer = "post_attention_layernorm",
          .before_mlp = "pre_feedforward_layernorm",
          .after_mlp = "post_feedforward_layernorm"};
}

Value Wiring::operator()(BlockBuilder layer, Value x, const Sublayer& mixer,
                         const Sublayer& mlp) const {
  const auto normed = [&](const char* name, Value y) {
    return name != nullptr ? layer.Normalize(name, y, norm) : y;
  };
  const auto joined = [&](Value stream, const char* after, Value y) {
    return layer.Add(
        stream, layer.Scale(layer.Dropout(normed(after, y), dropout), scale));
  };
  const Value mixer_input = normed(before_mixer, x);
  const Value mixed = joined(x, after_mixer, mixer(layer, mixer_input));
  const Value mlp_input = parallel && before_mlp == nullptr
                              ? mixer_input
                              : normed(before_mlp, parallel ? x : mixed);
  const Value output = joined(mixed, after_mlp, mlp(layer, mlp_input));

  if (order == Order::kNormsLast) {
    for (const char* name :
         {before_mixer, after_mixer, before_mlp, after_mlp}) {
      if (name != nullptr) layer.PutLast(name);
    }
  } else if (order == Order::kNormsFirst) {
    for (const char* name :
         {after_mlp, before_mlp, after_mixer, before_mixer}) {
      if (name != nullptr) layer.Order({name});
    }
  }
  return output;
}

Sublayer Wiring::Around(Sublayer mixer, Sublayer mlp) const {
  return
      [wire = *this, mixer = std::move(mixer), mlp = std::move(mlp)](
          BlockBuilder layer, Value x) { return wire(layer, x, mixer, mlp); };
}

}  // namespace meshplan::model
