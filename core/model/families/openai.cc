#include "core/model/families/openai.h"

#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {

Architecture Gpt2(ConfigReader& config) {
  const ConfigReader::Key positions_key = {"max_position_embeddings",
                                           "n_positions"};
  Decoder decoder(config,
                  {.vocab = 50257,
                   .hidden = 768,
                   .layers = 12,
                   .positions = 1024,
                   .tied = true},
                  {.hidden_key = {"hidden_size", "n_embd"},
                   .layers_key = {"num_hidden_layers", "n_layer"},
                   .positions_key = positions_key,
                   .base = "transformer",
                   .embedding = "wte",
                   .layers = "h",
                   .final_norm = "ln_f"});
  if (config.Switch("add_cross_attention")) {
    config.Refuse("add_cross_attention",
                  "only decoders without an encoder are known");
  }
  const Dim hidden = decoder.hidden();
  auto attention = GroupedAttention::ReadEven(
      config, hidden, {"num_attention_heads", "n_head"}, 12);
  attention.SetBias(true);
  attention.transposed = true;
  attention.keys = attention.queries;
  attention.packing = GroupedAttention::Packing::kInTurn;
  attention.names = {.module = "attn", .packed = "c_attn", .output = "c_proj"};
  attention.attention.dropout = config.Number("attn_pdrop", 0.1);
  attention.attention.float32_softmax = false;
  if (!config.Switch("scale_attn_weights", true)) attention.attention.scale = 1;
  attention.attention.scale_falls_with_depth =
      config.Switch("scale_attn_by_inverse_layer_idx");
  const PlainMlp mlp = {
      config.DerivedSize("n_inner", 4 * hidden.size()),
      ReadActivation(config, "activation_function", "gelu_new"),
      {.bias = true, .transposed = true},
      "c_fc",
      "c_proj"};
  const Wiring wire = {
      .norm = LayerNorm(config.Number("layer_norm_epsilon", 1e-5)),
      .before_mixer = "ln_1",
      .before_mlp = "ln_2",
      .dropout = config.Number("resid_pdrop", 0.1),
      .order = Wiring::Order::kAsRun};

  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    const Dim positions(DimName::kPosition, config.Size(positions_key, 1024));
    return block.Dropout(block.Add(x, block.Embed("wpe", positions, hidden)),
                         config.Number("embd_pdrop", 0.1));
  });
  decoder.Layers(wire.Around(attention, mlp));
  return std::move(decoder).Finish(wire.norm);
}

Architecture GptOss(ConfigReader& config) {
  constexpr double kTheta = 150000;
  Decoder decoder(
      config,
      {.vocab = 201088, .hidden = 2880, .layers = 36, .positions = 131072});
  const Wiring wire = {Float32RmsNorm(config, 1e-5)};
  auto attention = GroupedAttention::Read(
      config, decoder, {.heads = 64, .kv_heads = 8, .head_dim = 64});
  attention.SetBias(config.Switch("attention_bias", true));
  attention.attention.sinks = attention.attention.unfused = true;
  attention.attention.float32_softmax = false;
  attention.rotary = RopeParameters(config).key_count() > 0
                         ? ReadRotary(config, decoder, kTheta)
                         : Rotary{.theta = config.Number("rope_theta", kTheta),
                                  .type = "yarn",
                                  .factor = 32,
                                  .original_positions = 4096,
                                  .truncate = false};
  const int64_t window = ReadWindow(config, 128);
  const PerLayer slides = decoder.Slides(decoder.AllButEvery(2));
  // transformers takes neither the activation nor its limit from the config.
  RoutedMlp experts = {
      .dispatch = ReadBalancedDispatch(
          config, {"num_experts", "num_local_experts"}, 128, 4),
      .width = config.Size("intermediate_size", 2880),
      .glu = Glu::Clamped(7),
      .form = RoutedMlp::Form::kInterleaved,
      .router = {.bias = true, .module = false},
      .experts = {.bias = true, .transposed = true, .module = false},
      .router_name = "router"};
  // Released configs carry a weight of 0.9, which would swamp the loss. It is
  // idle there, since they ask for no router logits.
  if (!config.Switch("output_router_logits", false)) {
    experts.dispatch.balancing_loss = kUsualBalancingLoss;
  }
  // Released configs say it twice, and transformers reads only the other key.
  const int64_t per_token = experts.dispatch.per_token;
  if (!config.Has("num_experts_per_tok") &&
      config.Integer("experts_per_token", per_token, {}) != per_token) {
    config.Refuse("experts_per_token",
                  "transformers would pass over it and take ", per_token,
                  "; rename it num_experts_per_tok");
  }
  decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, attention.WithWindow(slides[i] * window), experts);
  });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
