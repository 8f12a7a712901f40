#include "core/model/families/granite.h"

#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mamba.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

// What the three generations share: Llama's sizes, and four multipliers.
struct GraniteParts {
  explicit GraniteParts(ConfigReader& config)
      : decoder(
            config,
            {.vocab = 32000, .hidden = 4096, .layers = 32, .positions = 2048}),
        wire{.norm = RmsNorm(config, 1e-6),
             .scale = config.Number("residual_multiplier", 1)},
        attention(GroupedAttention::Read(config, decoder, {.heads = 32})),
        logits_divisor(config.Number("logits_scaling", 1)) {
    attention.SetBias(config.Switch("attention_bias"));
    attention.rotary = ReadRotary(config, decoder);
    attention.attention.scale = config.Number("attention_multiplier", 1);
    decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
      return block.Scale(x, config.Number("embedding_multiplier", 1));
    });
    if (logits_divisor == 0) {
      config.Refuse("logits_scaling", "is 0, and divides the logits");
      logits_divisor = 1;
    }
  }

  Architecture Finish() && {
    return std::move(decoder).Finish(wire.norm, {.scale = 1 / logits_divisor});
  }

  Decoder decoder;
  Wiring wire;
  GroupedAttention attention;
  double logits_divisor;
};

constexpr int64_t kWidth = 11008;
constexpr int64_t kExperts = 8;

RoutedMlp ReadExperts(ConfigReader& config) {
  return {.dispatch =
              ReadBalancedDispatch(config, "num_local_experts", kExperts, 2),
          .width = config.Size("intermediate_size", kWidth),
          .glu = {ReadActivation(config)},
          .module = "block_sparse_moe",
          .router_name = "router"};
}

}  // namespace

Architecture Granite(ConfigReader& config) {
  GraniteParts parts(config);
  auto mlp = GatedMlp::Read(config, kWidth);
  mlp.bias = config.Switch("mlp_bias");
  parts.decoder.Layers(parts.wire.Around(parts.attention, mlp));
  return std::move(parts).Finish();
}

Architecture GraniteMoe(ConfigReader& config) {
  GraniteParts parts(config);
  parts.decoder.Layers([&](BlockBuilder layer, Value x) {
    x = parts.wire(layer, x, parts.attention, ReadExperts(config));
    layer.PutLast("block_sparse_moe");
    return x;
  });
  return std::move(parts).Finish();
}

Architecture GraniteMoeHybrid(ConfigReader& config) {
  GraniteParts parts(config);
  Decoder& decoder = parts.decoder;
  if (config.Text("position_embedding_type") != "rope") {
    parts.attention.rotary.reset();
  }
  const bool routed =
      config.Size("num_local_experts", kExperts, {.min = 0}) > 0;
  const GatedMlp shared = {
      .width = config.Size("shared_intermediate_size", 1024),
      .glu = {ReadActivation(config)},
      .names = {"shared_mlp", "input_linear", nullptr, "output_linear"},
      .role = routed ? Role::kSharedExperts : Role::kMlp};
  const auto mlp = [&](BlockBuilder b, Value x) {
    if (!routed) return shared(b, x);
    const Value y = ReadExperts(config)(b, x);
    return b.Add(y, shared(b, x));
  };
  const Sublayer mamba = [&](BlockBuilder b, Value x) {
    return Mamba2Mixer::Read(
        config, config.Size("mamba_expand", 2) * decoder.hidden().size(),
        parts.wire.norm.epsilon)(b, x);
  };
  const PerLayer recurs =
      decoder.Recurs(decoder.All(1), {"layers_block_type", "layer_types"});
  decoder.Layers({recurs}, [&](BlockBuilder layer, Value x, int64_t i) {
    x = parts.wire(layer, x, recurs[i] ? mamba : parts.attention, mlp);
    layer.Order({"input_layernorm", "post_attention_layernorm",
                 "block_sparse_moe", "shared_mlp"});
    return x;
  });
  return std::move(parts).Finish();
}

}  // namespace meshplan::model
