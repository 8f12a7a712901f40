#include "core/model/modules/encoder.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/op.h"

namespace meshplan::model {

Encoder Encoder::Read(ConfigReader& vision, const Defaults& defaults) {
  const Dim hidden(DimName::kEmbed,
                   vision.Size("hidden_size", defaults.hidden));
  Encoder encoder = {
      .hidden = hidden,
      .layers = vision.Size(defaults.layers_key, defaults.layers,
                            {.max = kMaxLayers}),
      .attention = GroupedAttention::ReadEven(
          vision, hidden, defaults.heads_key, defaults.heads),
      .width = vision.Size("intermediate_size", defaults.width),
      .activation = ReadActivation(vision, "hidden_act", defaults.activation)};
  encoder.attention.SetBias(true);
  encoder.attention.attention.causal = false;
  return encoder;
}

PlainMlp Encoder::Mlp(const char* up_name, const char* down_name) const {
  return {width, activation, {.bias = true}, up_name, down_name};
}

Stack WriteUniformStack(ConfigReader& config, std::string name, int64_t count,
                        const Dim& hidden, const Sublayer& write) {
  return WriteStack(
      config, std::move(name), count, hidden, {},
      [&](BlockBuilder layer, Value x, int64_t) { return write(layer, x); });
}

Value EmbedPatches(BlockBuilder b, std::string_view name,
                   const std::vector<int64_t>& patch, const Dim& hidden,
                   bool bias) {
  const auto axis = [&](int i) { return Dim(DimName::kOther, patch[i]); };
  const Value y =
      b.Append(Linear{.bias = bias, .module = false},
               {b.Input({DimName::kOther, SaturatingProduct(patch)})}, hidden);
  BlockBuilder module = b.In(name);
  if (patch.size() == 3) {
    module.Own("weight", {hidden, axis(0), axis(1), axis(2)});
  } else {
    module.Own("weight", {hidden, axis(0), axis(1), axis(2), axis(3)});
  }
  if (bias) module.Own("bias", {hidden});
  return y;
}

Architecture WithTowers(ConfigReader& config, Architecture text,
                        std::vector<Tower> towers, bool tied_if_absent) {
  text.base = "model.language_model";
  text.tied = config.Switch("tie_word_embeddings", tied_if_absent);
  text.towers = std::move(towers);
  return text;
}

}  // namespace meshplan::model
