#include "core/model/families/gpt_neox.h"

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

Architecture GptNeox(ConfigReader& config) {
  Decoder decoder(
      config, {.vocab = 50432, .hidden = 6144, .layers = 44, .positions = 2048},
      {.base = "gpt_neox",
       .embedding = "embed_in",
       .final_norm = "final_layer_norm"});
  const Wiring wire = {.norm = LayerNorm(config.Number("layer_norm_eps", 1e-5)),
                       .parallel = config.Switch("use_parallel_residual", true),
                       .dropout = config.Number("hidden_dropout", 0),
                       .order = Wiring::Order::kNormsFirst};
  auto attention = GroupedAttention::ReadEven(config, decoder.hidden(),
                                              "num_attention_heads", 64);
  attention.SetBias(config.Switch("attention_bias", true));
  attention.packing = GroupedAttention::Packing::kByGroup;
  attention.names = {
      .module = "attention", .packed = "query_key_value", .output = "dense"};
  const ConfigReader rope = RopeParameters(config);
  attention.SetPartialRotary(ReadRope(
      config, rope, decoder,
      {.theta = config.Number("rotary_emb_base", 1e4),
       .fraction =
           ReadFraction(rope, ReadFraction(config, 0.25, "rotary_pct"))}));
  const PlainMlp mlp = {config.Size("intermediate_size", 24576),
                        ReadActivation(config, "hidden_act", "gelu"),
                        {.bias = true},
                        "dense_h_to_4h",
                        "dense_4h_to_h"};
  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    return block.Dropout(x, wire.dropout);
  });
  decoder.Layers(wire.Around(attention, mlp));
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
