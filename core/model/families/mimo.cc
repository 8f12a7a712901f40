#include "core/model/families/mimo.h"

#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/deepseek_experts.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"

namespace meshplan::model {

Architecture MimoV2Flash(ConfigReader& config) {
  constexpr DeepseekExperts kExperts = {
      .experts = 256, .per_token = 8, .width = 2048, .shared = 0};
  Decoder decoder(
      config,
      {.vocab = 152576, .hidden = 4096, .layers = 48, .positions = 131072});
  const Wiring wire = {RmsNorm(config, 1e-5)};
  auto full = GroupedAttention::Read(
      config, decoder, {.heads = 64, .kv_heads = 4, .head_dim = 192});
  full.value_dim = config.Size("v_head_dim", 128);
  full.qkv_bias = config.Switch("attention_bias");
  full.value_scale = config.Number("attention_value_scale", 0.707);
  if (full.value_scale == 0) full.value_scale = 1;  // Null.
  full.attention.unfused = true;
  full.attention.float32_softmax = false;
  GroupedAttention sliding = full.WithWindow(ReadWindow(config, 128));
  sliding.SetKvHeads(2 * full.keys.count());
  sliding.attention.sinks = true;
  for (GroupedAttention* attention : {&full, &sliding}) {
    const bool slides = attention == &sliding;
    const ConfigReader rope = RopeOfLayerType(config, slides);
    attention->rotary = ReadRope(
        config, rope, decoder,
        {.theta = slides ? 1e4 : 5e6, .fraction = ReadFraction(rope, 0.334)});
  }
  const PerLayer slides = decoder.Slides(
      decoder.Each([](int64_t i) { return i > 0 && (i + 1) % 6 != 0; }));
  const PerLayer routed = decoder.Routes(decoder.From(1));
  decoder.Layers({slides, routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, slides[i] ? sliding : full,
                kExperts.OrDense(config, routed[i], 16384));
  });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
