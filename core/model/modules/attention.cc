#include "core/model/modules/attention.h"

#include <cstdint>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/decoder.h"
#include "core/model/op.h"

namespace meshplan::model {

Rotary ReadRotary(ConfigReader& config, const Decoder& decoder,
                  double theta_if_absent) {
  ConfigReader rope = config.Nested("rope_scaling");
  if (rope.key_count() == 0) rope = config.Nested("rope_parameters");
  Rotary rotary = {
      .theta = rope.Number("rope_theta",
                           config.Number("rope_theta", theta_if_absent)),
      .type = rope.Text({"rope_type", "type"}, "default")};
  if (rotary.type == "default") return rotary;
  const auto number = [&](const char* key, double otherwise) {
    return rope.Has(key) ? rope.Number(key, 0) : otherwise;
  };
  const int64_t positions = decoder.max_positions();
  rotary.original_positions =
      config.Integer("original_max_position_embeddings",
                     rope.Integer("original_max_position_embeddings", positions,
                                  {.if_null = positions}),
                     {.if_null = positions});
  rotary.factor = number("factor", 1.0 * positions / rotary.original_positions);
  rotary.low_frequency_factor = number("low_freq_factor", 0);
  rotary.high_frequency_factor = number("high_freq_factor", 0);
  rotary.beta_fast = number("beta_fast", rotary.beta_fast);
  rotary.beta_slow = number("beta_slow", rotary.beta_slow);
  rotary.mscale = number("mscale", 0);
  rotary.mscale_all_dim = number("mscale_all_dim", 0);
  if (rope.Has("attention_factor")) {
    rotary.attention_factor = rope.Number("attention_factor", 0);
  }
  rotary.truncate = rope.Switch("truncate", true);
  return rotary;
}

int64_t ReadWindow(ConfigReader& config, int64_t if_absent) {
  return config.Integer("sliding_window", if_absent, {.min = 0, .if_null = 0});
}

GroupedAttention GroupedAttention::Read(ConfigReader& config,
                                        const Decoder& decoder,
                                        const Defaults& defaults) {
  const int64_t heads = config.Size("num_attention_heads", defaults.heads);
  const int64_t kv_heads = config.Size(
      "num_key_value_heads", defaults.kv_heads > 0 ? defaults.kv_heads : heads,
      {.if_null = heads});
  const int64_t head_dim =
      defaults.head_dim > 0
          ? config.Size("head_dim", defaults.head_dim)
          : config.DerivedSize("head_dim", decoder.hidden().size() / heads);
  config.RequireDivides("num_key_value_heads", kv_heads, "num_attention_heads",
                        heads);
  return {.queries = {DimName::kHeads, heads, head_dim},
          .keys = {DimName::kKvHeads, kv_heads, head_dim},
          .attention = {.dropout = config.Number("attention_dropout", 0)}};
}

Value GroupedAttention::operator()(BlockBuilder layer, Value x) const {
  BlockBuilder b = layer.In("self_attn", Role::kMixer);
  const Dim head(DimName::kHeadDim, queries.unit());
  Value q = b.Project("q_proj", x, queries, {.bias = qkv_bias});
  Value k = b.Project("k_proj", x, keys, {.bias = qkv_bias});
  const Value v = b.Project("v_proj", x, keys, {.bias = qkv_bias});
  if (head_norm) {
    q = b.Normalize("q_norm", q, *head_norm, head);
    k = b.Normalize("k_norm", k, *head_norm, head);
  }
  if (rotary) {
    q = b.Append(*rotary, {q}, queries);
    k = b.Append(*rotary, {k}, keys);
  }
  const Value output =
      b.Project("o_proj", b.Append(attention, {q, k, v}, queries),
                b.FeaturesOf(x), {.bias = output_bias});
  b.Order({"q_proj", "k_proj", "v_proj", "o_proj"});
  return output;
}

LatentAttention LatentAttention::Read(ConfigReader& config,
                                      const Defaults& defaults) {
  return {.heads = config.Size("num_attention_heads", defaults.heads),
          .query_rank =
              config.Size("q_lora_rank", defaults.query_rank, {.if_null = 0}),
          .kv_rank = config.Size("kv_lora_rank", defaults.kv_rank),
          .plain_dim = config.Size("qk_nope_head_dim", defaults.plain_dim),
          .rotary_dim = config.Size("qk_rope_head_dim", defaults.rotary_dim),
          .value_dim = config.Size("v_head_dim", defaults.value_dim),
          .bias = config.Switch("attention_bias"),
          .attention = {.dropout = config.Number("attention_dropout", 0)}};
}

Value LatentAttention::operator()(BlockBuilder layer, Value x) const {
  // The latents' norms do not take the config's epsilon.
  constexpr Norm kLatentNorm = {.epsilon = 1e-6};
  BlockBuilder b = layer.In("self_attn", Role::kMixer);
  const Dim queries(DimName::kHeads, heads, plain_dim + rotary_dim);
  const Dim latent(DimName::kLatent, kv_rank);
  const Dim position(DimName::kLatent, rotary_dim);

  Value q = x;
  if (query_rank > 0) {
    q = b.Project("q_a_proj", x, {DimName::kLatent, query_rank},
                  {.bias = bias});
    q = b.Normalize("q_a_layernorm", q, kLatentNorm);
  }
  q = b.Project(query_rank > 0 ? "q_b_proj" : "q_proj", q, queries);
  const Value compressed =
      b.Project("kv_a_proj_with_mqa", x,
                {DimName::kLatent, kv_rank + rotary_dim}, {.bias = bias});
  const Value kv = b.Project(
      "kv_b_proj",
      b.Normalize("kv_a_layernorm", b.View(compressed, latent), kLatentNorm),
      {DimName::kKvHeads, heads, plain_dim + value_dim});

  const Dim turning(DimName::kHeads, heads, rotary_dim);
  q = b.Copy({q, b.Append(rotary, {b.View(q, turning)}, turning)}, queries);
  const Value k =
      b.Copy({kv, b.Append(rotary, {b.View(compressed, position)}, position)},
             {DimName::kKvHeads, heads, queries.unit()});
  const Value v = b.View(kv, {DimName::kKvHeads, heads, value_dim});
  return b.Project(
      "o_proj",
      b.Append(attention, {q, k, v}, {DimName::kHeads, heads, value_dim}),
      b.FeaturesOf(x), {.bias = bias});
}

}  // namespace meshplan::model
