#include "core/model/modules/attention.h"

#include <algorithm>
#include <cstdint>

#include "core/base/arithmetic.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/decoder.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

struct Projected {
  Value queries;
  Value keys;
  Value values;
};

Projected ProjectInput(const GroupedAttention& self, BlockBuilder b, Value x) {
  const Linear linear = {.bias = self.qkv_bias, .transposed = self.transposed};
  const int64_t head_dim = self.queries.unit();
  if (self.packing == GroupedAttention::Packing::kSeparate) {
    return {b.Project("q_proj", x,
                      {DimName::kHeads, self.queries.count(),
                       (self.gated ? 2 : 1) * head_dim},
                      linear),
            b.Project("k_proj", x, self.keys, linear),
            b.Project("v_proj", x,
                      {DimName::kKvHeads, self.keys.count(),
                       self.value_dim > 0 ? self.value_dim : head_dim},
                      linear)};
  }
  const int64_t group = self.queries.count() / self.keys.count();
  const Value packed =
      b.Project(self.names.packed, x,
                self.packing == GroupedAttention::Packing::kInTurn
                    ? Dim::Pack({self.queries, self.keys, self.keys})
                    : Dim(group == 1 ? DimName::kHeads : DimName::kKvHeads,
                          self.keys.count(), (group + 2) * head_dim),
                linear);
  const auto kv = [&] {
    return self.copies_keys ? b.Copy({packed}, self.keys)
                            : b.View(packed, self.keys);
  };
  return {b.View(packed, self.queries), kv(), kv()};
}

// What happens to queries or keys between their projection and attention.
Value Prepare(const GroupedAttention& self, BlockBuilder b,
              const char* norm_name, Value x, double scale) {
  using enum GroupedAttention::NormSpan;
  const Dim heads = b.FeaturesOf(x);
  const Dim head(DimName::kHeadDim, heads.unit());
  if (self.qk_norm && self.norm_span == kHead) {
    x = b.Normalize(norm_name, x, *self.qk_norm, head);
  } else if (self.qk_norm && self.norm_span == kAllHeads) {
    x = b.Normalize(norm_name, x, *self.qk_norm);
  } else if (self.qk_norm && self.norm_span == kHeadWithOwnWeight) {
    Norm norm = *self.qk_norm;
    norm.span = head.size();
    x = b.Append(norm, {x}, heads);
    b.In(norm_name).Own("weight", {{heads.name(), heads.count()}, head});
  }
  if (self.clip > 0) x = b.Apply(Elementwise::Function::kClamp, x, self.clip);
  x = b.Scale(x, scale);
  if (self.rotary) x = b.Append(*self.rotary, {x}, heads);
  if (self.qk_norm && self.norm_span == kHeadAfterRotary) {
    x = b.Normalize(norm_name, x, *self.qk_norm, head);
  }
  return x;
}

}  // namespace

int64_t ReadWindow(ConfigReader& config, int64_t if_absent) {
  return config.Integer("sliding_window", if_absent, {.min = 0, .if_null = 0});
}

PerLayer ReadRotaryLayers(ConfigReader& config, const Decoder& decoder) {
  return decoder.Flags(
      config, "no_rope_layers",
      decoder.AllButEvery(config.Integer("no_rope_layer_interval", 4, {})));
}

GroupedAttention GroupedAttention::Read(ConfigReader& config,
                                        const Decoder& decoder,
                                        const Defaults& defaults) {
  const int64_t heads = config.Size("num_attention_heads", defaults.heads);
  const int64_t kv_heads = config.Size(
      "num_key_value_heads", defaults.kv_heads > 0 ? defaults.kv_heads : heads,
      {.if_null = heads});
  const int64_t even = decoder.hidden().size() / heads;
  const int64_t head_dim =
      defaults.head_dim > 0
          ? config.Size("head_dim", defaults.head_dim,
                        {.if_null = std::max<int64_t>(even, 1)})
          : config.DerivedSize("head_dim", even);
  config.RequireDivides("num_key_value_heads", kv_heads, "num_attention_heads",
                        heads);
  return {.queries = {DimName::kHeads, heads, head_dim},
          .keys = {DimName::kKvHeads, kv_heads, head_dim},
          .attention = {.dropout = config.Number("attention_dropout", 0)}};
}

GroupedAttention GroupedAttention::ReadEven(ConfigReader& config,
                                            const Dim& hidden,
                                            const ConfigReader::Key& heads_key,
                                            int64_t heads_if_absent) {
  const int64_t heads = config.Size(heads_key, heads_if_absent);
  config.RequireDivides(heads_key.name(), heads, "the hidden size",
                        hidden.size());
  const int64_t head_dim = CeilDiv(hidden.size(), heads);
  return {.queries = {DimName::kHeads, heads, head_dim},
          .keys = {DimName::kKvHeads, heads, head_dim},
          .attention = {.dropout = config.Number("attention_dropout", 0)}};
}

GroupedAttention GroupedAttention::WithWindow(int64_t window) const {
  GroupedAttention windowed = *this;
  windowed.attention.window = window;
  return windowed;
}

Value GroupedAttention::operator()(BlockBuilder layer, Value x) const {
  using Function = Elementwise::Function;
  BlockBuilder b = layer.In(names.module, Role::kMixer);
  const Projected projected = ProjectInput(*this, b, x);
  const Value q =
      Prepare(*this, b, names.query_norm,
              gated ? b.View(projected.queries, queries) : projected.queries,
              query_scale);
  const Value k = Prepare(*this, b, names.key_norm, projected.keys, key_scale);
  Value v = b.Scale(projected.values, value_scale);
  if (clip > 0) v = b.Apply(Function::kClamp, v, clip);
  if (indexer) indexer(b.In("indexer").Detached(), x);

  Value mixed =
      b.Append(attention, {q, k, v},
               {DimName::kHeads, queries.count(), b.FeaturesOf(v).unit()});
  if (attention.sinks) b.Own("sinks", {{DimName::kHeads, queries.count()}});
  if (copies_output) mixed = b.Copy({mixed}, b.FeaturesOf(mixed));
  if (gated) {
    mixed = b.Multiply(mixed, b.Apply(Function::kSigmoid,
                                      b.Copy({projected.queries}, queries)));
  }
  const Value output =
      b.Project(names.output, mixed, b.FeaturesOf(x),
                {.bias = output_bias, .transposed = transposed});
  b.Order({"sinks", names.packed, "q_proj", "k_proj", "v_proj", names.output});
  if (queries_last) b.Order({"k_proj", "v_proj"});
  return output;
}

}  // namespace meshplan::model
