#include "core/model/families/gpt2.h"

#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/op.h"

namespace meshplan::model {

Architecture Gpt2(ConfigReader& config) {
  Decoder decoder(config,
                  {.vocab = 50257,
                   .hidden = 768,
                   .layers = 12,
                   .positions = 1024,
                   .tied = true},
                  {.hidden_key = {"hidden_size", "n_embd"},
                   .layers_key = {"num_hidden_layers", "n_layer"},
                   .positions_key = {"max_position_embeddings", "n_positions"},
                   .base = "transformer",
                   .embedding = "wte",
                   .layers = "h",
                   .final_norm = "ln_f"});
  const Dim hidden = decoder.hidden();
  const int64_t count = config.Size({"num_attention_heads", "n_head"}, 12);
  config.RequireDivides("n_head", count, "n_embd", hidden.size());
  if (config.Switch("add_cross_attention")) {
    config.Refuse("add_cross_attention",
                  "only decoders without an encoder are known");
  }
  const Dim heads(DimName::kHeads, count, hidden.size() / count);
  const Norm norm = LayerNorm(config.Number("layer_norm_epsilon", 1e-5));
  constexpr Linear kConv1d = {.bias = true, .transposed = true};
  const PlainMlp mlp = {
      config.DerivedSize("n_inner", 4 * hidden.size()),
      ReadActivation(config, "activation_function", "gelu_new"), kConv1d,
      "c_fc", "c_proj"};
  Attention attention = {.dropout = config.Number("attn_pdrop", 0.1)};
  if (!config.Switch("scale_attn_weights", true)) attention.scale = 1;
  attention.scale_falls_with_depth =
      config.Switch("scale_attn_by_inverse_layer_idx");
  const double dropout = config.Number("resid_pdrop", 0.1);

  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    const Dim positions(
        DimName::kPosition,
        config.Size({"max_position_embeddings", "n_positions"}, 1024));
    return block.Dropout(block.Add(x, block.Embed("wpe", positions, hidden)),
                         config.Number("embd_pdrop", 0.1));
  });
  decoder.Layers({}, [&](BlockBuilder layer, Value x, int64_t) {
    BlockBuilder b = layer.In("attn", Role::kMixer);
    const Value qkv = b.Project("c_attn", layer.Normalize("ln_1", x, norm),
                                Dim::Pack({heads, heads, heads}), kConv1d);
    const Value mixed = b.Append(
        attention, {b.View(qkv, heads), b.View(qkv, heads), b.View(qkv, heads)},
        heads);
    x = layer.Add(
        x, layer.Dropout(b.Project("c_proj", mixed, hidden, kConv1d), dropout));
    return layer.Add(
        x,
        layer.Dropout(mlp(layer, layer.Normalize("ln_2", x, norm)), dropout));
  });
  return std::move(decoder).Finish(norm);
}

}  // namespace meshplan::model
