#ifndef MESHPLAN_CORE_MODEL_MODULES_ATTENTION_H_
#define MESHPLAN_CORE_MODEL_MODULES_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/decoder.h"
#include "core/model/op.h"

namespace meshplan::model {

// `sliding_window`; 0 if it is null.
int64_t ReadWindow(ConfigReader& config, int64_t if_absent);

// 1 for the layers with rotary positions, which is what `no_rope_layers` lists.
PerLayer ReadRotaryLayers(ConfigReader& config, const Decoder& decoder);

// Queries, keys and values, of which several query heads may share the last
// two.
struct GroupedAttention {
  // Of transformers' configuration class. 0: it follows from the others.
  struct Defaults {
    int64_t heads;
    int64_t kv_heads = 0;
    int64_t head_dim = 0;
  };
  struct Names {
    const char* module = "self_attn";
    const char* packed = "qkv_proj";
    const char* output = "o_proj";
    const char* query_norm = "q_norm";
    const char* key_norm = "k_norm";
  };
  // How queries, keys and values come out of the projections.
  enum class Packing {
    kSeparate,
    kInTurn,   // One projection: all queries, all keys, all values.
    kByGroup,  // One projection: each key head with its queries and values.
  };
  // What the norms of queries and keys go over.
  enum class NormSpan {
    kHead,
    kHeadAfterRotary,
    kHeadWithOwnWeight,
    kAllHeads,
  };

  // The heads, their size and `attention_dropout`.
  static GroupedAttention Read(ConfigReader& config, const Decoder& decoder,
                               const Defaults& defaults);
  // Heads that share no keys, and that cut `hidden` evenly.
  static GroupedAttention ReadEven(ConfigReader& config, const Dim& hidden,
                                   const ConfigReader::Key& heads_key,
                                   int64_t heads_if_absent);

  // Gives all four projections a bias, or none.
  void SetBias(bool bias) { qkv_bias = output_bias = bias; }
  void SetKvHeads(int64_t count) {
    keys = {DimName::kKvHeads, count, keys.unit()};
  }
  // For the families whose code joins a head's turned part to the rest, even
  // where there is no rest.
  void SetPartialRotary(const Rotary& partial) {
    rotary = partial;
    copies_output = true;
  }
  GroupedAttention WithWindow(int64_t window) const;

  Value operator()(BlockBuilder layer, Value x) const;

  Dim queries;
  Dim keys;
  int64_t value_dim = 0;  // If it is not that of the keys.
  bool qkv_bias = false;
  bool output_bias = false;
  bool transposed = false;  // Conv1D weights.
  Packing packing = Packing::kSeparate;
  bool copies_keys = false;  // And values, out of the packed projection.
  // The kernel lays its output out as the queries are. Those that come from a
  // concatenation lie by head, so the output is copied to lie by token.
  bool copies_output = false;
  // Each query head has a gate beside it, whose sigmoid scales the output.
  bool gated = false;
  std::optional<Norm> qk_norm = {};
  NormSpan norm_span = NormSpan::kHead;
  double clip = 0;  // A bound on queries, keys and values.
  double query_scale = 1;
  double key_scale = 1;
  double value_scale = 1;
  std::optional<Rotary> rotary = {};
  Sublayer indexer = {};  // Picks the keys, from the module's input.
  Attention attention = {};
  Names names = {};
  // The order of `__init__`, where it is k, v, q.
  bool queries_last = false;
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_ATTENTION_H_
