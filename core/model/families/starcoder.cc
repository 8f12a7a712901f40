#include "core/model/families/starcoder.h"

#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"

namespace meshplan::model {

Architecture Starcoder2(ConfigReader& config) {
  Decoder decoder(config, {.vocab = 49152,
                           .hidden = 3072,
                           .layers = 30,
                           .positions = 4096,
                           .tied = true});
  const Wiring wire = {.norm = LayerNorm(config.Number("norm_epsilon", 1e-5)),
                       .dropout = config.Number("residual_dropout", 0)};
  const bool bias = config.Switch("use_bias", true);
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 24, .kv_heads = 2})
          .WithWindow(ReadWindow(config, 0));
  attention.SetBias(bias);
  attention.rotary = ReadRotary(config, decoder);
  const PlainMlp mlp = {
      config.Size("intermediate_size", 12288),
      ReadActivation(config, "hidden_act", "gelu_pytorch_tanh"),
      {.bias = bias},
      "c_fc",
      "c_proj"};
  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    return block.Dropout(x, config.Number("embedding_dropout", 0));
  });
  decoder.Layers(wire.Around(attention, mlp));
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
