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

// From `rope_parameters`, or from the older `rope_theta` and `rope_scaling`.
Rotary ReadRotary(ConfigReader& config, const Decoder& decoder,
                  double theta_if_absent = 10000);

// `sliding_window`; 0 if it is null.
int64_t ReadWindow(ConfigReader& config, int64_t if_absent);

// Queries, keys and values, of which several query heads may share the last
// two.
struct GroupedAttention {
  // Of transformers' configuration class. 0: it follows from the others.
  struct Defaults {
    int64_t heads;
    int64_t kv_heads = 0;
    int64_t head_dim = 0;
  };

  // The heads, their size and `attention_dropout`.
  static GroupedAttention Read(ConfigReader& config, const Decoder& decoder,
                               const Defaults& defaults);

  // As the module `self_attn`.
  Value operator()(BlockBuilder layer, Value x) const;

  Dim queries;
  Dim keys;
  bool qkv_bias = false;
  bool output_bias = false;
  std::optional<Norm> head_norm = {};  // Of each query and key head.
  std::optional<Rotary> rotary = {};
  Attention attention = {};
};

// DeepSeek's attention, whose keys and values pass through a narrow latent.
struct LatentAttention {
  struct Defaults {
    int64_t heads;
    int64_t query_rank;
    int64_t kv_rank;
    int64_t plain_dim;
    int64_t rotary_dim;
    int64_t value_dim;
  };

  static LatentAttention Read(ConfigReader& config, const Defaults& defaults);

  // As the module `self_attn`.
  Value operator()(BlockBuilder layer, Value x) const;

  int64_t heads;
  int64_t query_rank;  // 0: queries are projected directly.
  int64_t kv_rank;
  int64_t plain_dim;   // The part of a query's head without a position,
  int64_t rotary_dim;  // and the part with one.
  int64_t value_dim;
  bool bias;
  Rotary rotary = {};
  Attention attention = {};
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_ATTENTION_H_
