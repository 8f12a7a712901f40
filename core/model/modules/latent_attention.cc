#include "core/model/modules/latent_attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

void WriteIndexer(BlockBuilder b, const LatentAttention::Indexer& indexer,
                  const Rotary& rotary, Value x, Value query_latent) {
  const Dim queries(DimName::kLatent, indexer.heads, indexer.head_dim);
  const Dim key(DimName::kLatent, indexer.head_dim);
  b.Append(rotary, {b.Project("wq_b", query_latent, queries)}, queries);
  b.Append(rotary,
           {b.Normalize("k_norm", b.Project("wk", x, key), LayerNorm(1e-6))},
           key);
  b.Project("weights_proj", x, {DimName::kLatent, indexer.heads});
}

}  // namespace

LatentAttention LatentAttention::Read(ConfigReader& config,
                                      const Defaults& defaults,
                                      const ConfigReader::Key& rotary_key) {
  return {.heads = config.Size("num_attention_heads", defaults.heads),
          .query_rank = defaults.query_rank > 0
                            ? config.Size("q_lora_rank", defaults.query_rank,
                                          {.if_null = 0})
                            : config.Integer("q_lora_rank", 0, {.if_null = 0}),
          .kv_rank = config.Size("kv_lora_rank", defaults.kv_rank),
          .plain_dim = config.Size("qk_nope_head_dim", defaults.plain_dim),
          .rotary_dim = config.Size(rotary_key, defaults.rotary_dim),
          .value_dim = config.Size("v_head_dim", defaults.value_dim),
          .bias = config.Switch("attention_bias"),
          .attention = {.dropout = config.Number("attention_dropout", 0)}};
}

void LatentAttention::ReadPositions(ConfigReader& config,
                                    const Decoder& decoder, bool interleaved) {
  Rotary read = ReadRotary(config, decoder);
  read.interleaved = interleaved;
  if (read.mscale_all_dim != 0 && read.factor > 1) {
    // YaRN's temperature (Peng et al. 2023, section 3.4), on queries and keys.
    const double gain = 0.1 * read.mscale_all_dim * std::log(read.factor) + 1;
    attention.scale = gain * gain / std::sqrt(plain_dim + rotary_dim);
  }
  rotary = std::move(read);
}

void LatentAttention::ReadIndexer(ConfigReader& config, int64_t heads_if_absent,
                                  bool interleaved) {
  if (query_rank == 0) {
    config.Refuse("q_lora_rank",
                  "is null, but the indexer reads the queries' latent");
  }
  indexer = {config.Size("index_n_heads", heads_if_absent),
             config.Size("index_head_dim", 128), interleaved};
  attention.window = config.Integer("index_topk", 2048, {});
  attention.indexed = true;
}

Value LatentAttention::operator()(BlockBuilder layer, Value x) const {
  // The latents' norms do not take the config's epsilon.
  constexpr Norm kLatentNorm = {.epsilon = 1e-6};
  BlockBuilder b = layer.In("self_attn", Role::kMixer);
  const Dim queries(DimName::kHeads, heads, plain_dim + rotary_dim);
  const Dim latent(DimName::kLatent, kv_rank);
  const Dim position(DimName::kLatent, rotary_dim);

  Value query_latent = x;
  if (query_rank > 0) {
    query_latent =
        b.Normalize("q_a_layernorm",
                    b.Project("q_a_proj", x, {DimName::kLatent, query_rank},
                              {.bias = bias}),
                    kLatentNorm);
  }
  Value q =
      b.Project(query_rank > 0 ? "q_b_proj" : "q_proj", query_latent, queries);
  const Value compressed =
      b.Project("kv_a_proj_with_mqa", x,
                {DimName::kLatent, kv_rank + rotary_dim}, {.bias = bias});
  const Value kv = b.Project(
      "kv_b_proj",
      b.Normalize("kv_a_layernorm", b.View(compressed, latent), kLatentNorm),
      {DimName::kKvHeads, heads, plain_dim + value_dim});

  Value shared_key = b.View(compressed, position);
  if (rotary) {
    const Dim turning(DimName::kHeads, heads, rotary_dim);
    q = b.Copy({q, b.Append(*rotary, {b.View(q, turning)}, turning)}, queries);
    shared_key = b.Append(*rotary, {shared_key}, position);
  }
  const Value k =
      b.Copy({kv, shared_key}, {DimName::kKvHeads, heads, queries.unit()});
  const Value v = b.View(kv, {DimName::kKvHeads, heads, value_dim});
  Attention mix = attention;
  if (indexer) {
    Rotary partial = rotary.value_or(Rotary());
    partial.fraction = std::min(1.0, 1.0 * rotary_dim / indexer->head_dim);
    partial.interleaved = indexer->interleaved;
    WriteIndexer(b.In("indexer").Detached(), *indexer, partial, x,
                 query_latent);
    mix.index_width = indexer->heads * indexer->head_dim;
  }
  Value mixed = b.Append(mix, {q, k, v}, {DimName::kHeads, heads, value_dim});
  // See GroupedAttention::copies_output.
  if (rotary) mixed = b.Copy({mixed}, b.FeaturesOf(mixed));
  const Value output =
      b.Project("o_proj", mixed, b.FeaturesOf(x), {.bias = bias});
  b.PutLast("indexer");
  return output;
}

}  // namespace meshplan::model
