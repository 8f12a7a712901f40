#include "core/model/families/falcon.h"

#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mamba.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"

namespace meshplan::model {
namespace {

GroupedAttention ReadFalconAttention(ConfigReader& config,
                                     const Decoder& decoder, bool grouped) {
  auto attention = GroupedAttention::ReadEven(config, decoder.hidden(),
                                              "num_attention_heads", 71);
  const int64_t heads = attention.queries.count();
  attention.SetBias(config.Switch("bias"));
  attention.names = {.module = "self_attention",
                     .packed = "query_key_value",
                     .output = "dense"};
  attention.packing = GroupedAttention::Packing::kByGroup;
  if (grouped) {
    attention.SetKvHeads(
        config.Size("num_kv_heads", heads, {.if_null = heads}));
    config.RequireDivides("num_kv_heads", attention.keys.count(),
                          "num_attention_heads", heads);
    attention.copies_keys = attention.attention.repeats_keys = true;
  } else if (config.Switch("multi_query", true)) {
    attention.SetKvHeads(1);
    attention.packing = GroupedAttention::Packing::kInTurn;
    attention.copies_keys = true;
    // It leaves the one head to be broadcast, which no fused kernel does.
    attention.attention.unfused = true;
  }
  attention.attention.alibi = config.Switch("alibi");
  if (!attention.attention.alibi) {
    attention.rotary = ReadRotary(config, decoder);
    attention.attention.dropout = 0;  // Only the path for ALiBi applies it.
  }
  return attention;
}

}  // namespace

Architecture Falcon(ConfigReader& config) {
  Decoder decoder(config,
                  {.vocab = 65024,
                   .hidden = 4544,
                   .layers = 32,
                   .positions = 2048,
                   .tied = true},
                  {.hidden_key = {"n_embed", "hidden_size"},
                   .base = "transformer",
                   .embedding = "word_embeddings",
                   .layers = "h",
                   .final_norm = "ln_f"});
  const bool grouped = config.Switch("new_decoder_architecture");
  const GroupedAttention attention =
      ReadFalconAttention(config, decoder, grouped);
  const PlainMlp mlp = {
      config.DerivedSize("ffn_hidden_size", 4 * decoder.hidden().size()),
      ReadActivation(config, "activation", "gelu"),
      {.bias = attention.output_bias},
      "dense_h_to_4h",
      "dense_4h_to_h"};
  Wiring wire = {.norm = LayerNorm(config.Number("layer_norm_epsilon", 1e-5)),
                 .parallel = config.Switch("parallel_attn", true)};
  const int64_t norms_if_absent = grouped ? 2 : 1;
  const int64_t norms =
      config.Integer("num_ln_in_parallel_attn", norms_if_absent,
                     {.max = 2, .if_null = norms_if_absent});
  if (wire.parallel) {
    if (norms == 2) wire.before_mixer = "ln_attn";
    wire.before_mlp = norms == 2 ? "ln_mlp" : nullptr;
  }
  const double mixer_dropout =
      wire.parallel ? 0 : config.Number("attention_dropout", 0);
  const double mlp_dropout = config.Number("hidden_dropout", 0);
  decoder.Layers([&](BlockBuilder layer, Value x) {
    // Side by side, the two parts pass one dropout together.
    x = wire(
        layer, x,
        [&](BlockBuilder b, Value y) {
          return b.Dropout(attention(b, y), mixer_dropout);
        },
        [&](BlockBuilder b, Value y) {
          return b.Dropout(mlp(b, y), mlp_dropout);
        });
    layer.PutLast("input_layernorm");
    return x;
  });
  return std::move(decoder).Finish(wire.norm);
}

// Attention and Mamba-2 side by side in each layer.
Architecture FalconH1(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 128000, .hidden = 4096, .layers = 32, .positions = 8192},
      {.final_norm = "final_layernorm"});
  const Wiring wire = {.norm = RmsNorm(config, 1e-5),
                       .before_mlp = "pre_ff_layernorm"};
  const auto factor = [&](const char* key) { return config.Number(key, 1); };
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 32, .kv_heads = 8});
  attention.SetBias(config.Switch("attention_bias"));
  attention.rotary = ReadRotary(config, decoder);
  attention.key_scale = factor("key_multiplier");
  const int64_t expanded =
      config.Integer("mamba_expand", 2, {}) * decoder.hidden().size();
  auto mamba = Mamba2Mixer::Read(
      config, config.Size("mamba_d_ssm", 1024, {.if_null = expanded}),
      wire.norm.epsilon);
  mamba.output_bias = config.Switch("projectors_bias");
  mamba.normalized = config.Switch("mamba_rms_norm");
  mamba.norm_by_group = true;
  mamba.norm_before_gate = config.Switch("mamba_norm_before_gate", true);
  auto mlp = GatedMlp::Read(config, 14336).Named("feed_forward");
  mlp.bias = config.Switch("mlp_bias");

  const auto both = [&](BlockBuilder b, Value x) {
    const Value y = b.Scale(mamba(b, b.Scale(x, factor("ssm_in_multiplier"))),
                            factor("ssm_out_multiplier"));
    return b.Add(
        y, b.Scale(attention(b, b.Scale(x, factor("attention_in_multiplier"))),
                   factor("attention_out_multiplier")));
  };
  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    return block.Scale(x, factor("embedding_multiplier"));
  });
  decoder.Layers([&](BlockBuilder layer, Value x) {
    x = wire(layer, x, both, mlp);
    layer.Order({"feed_forward"});
    return x;
  });
  return std::move(decoder).Finish(wire.norm,
                                   {.scale = factor("lm_head_multiplier")});
}

}  // namespace meshplan::model
