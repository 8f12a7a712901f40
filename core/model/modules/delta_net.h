#ifndef MESHPLAN_CORE_MODEL_MODULES_DELTA_NET_H_
#define MESHPLAN_CORE_MODEL_MODULES_DELTA_NET_H_

#include <cstdint>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {

// The core of Gated DeltaNet and its kin. Each family projects its inputs in a
// way of its own.
struct DeltaNet {
  struct Defaults {
    int64_t key_heads;
    int64_t value_heads;
    int64_t key_dim;
    int64_t value_dim;
  };

  // The keys that begin with `linear_`.
  static DeltaNet Read(ConfigReader& config, const Defaults& defaults,
                       double epsilon);

  // Queries, keys and values side by side.
  Dim packed() const { return Dim::Pack({keys, keys, values}); }
  // One number for each head of the values.
  Dim rates() const { return {DimName::kHeads, values.count()}; }

  // `q_proj`, `k_proj` and `v_proj`, joined.
  Value ProjectApart(BlockBuilder b, Value x) const;
  // The logarithm of the state's decay, with `dt_bias` and `A_log`.
  Value Decay(BlockBuilder b, Value x) const;
  // `conv1d`, the delta rule with a step of sigmoid(`step`), and the gated
  // norm.
  Value operator()(BlockBuilder b, Value qkv, Value step, Value decay,
                   Value gate) const;

  Dim keys;
  Dim values;
  int64_t taps;
  double epsilon;
  const char* norm_name = "norm";
  Elementwise::Function gate_activation = Elementwise::Function::kSilu;
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_DELTA_NET_H_
