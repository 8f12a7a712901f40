#ifndef MESHPLAN_CORE_MODEL_MODULES_MLP_H_
#define MESHPLAN_CORE_MODEL_MODULES_MLP_H_

#include <cstdint>
#include <string_view>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/op.h"

namespace meshplan::model {

// By transformers' name for it, such as "silu".
Elementwise::Function ReadActivation(
    ConfigReader& config, const ConfigReader::Key& key = "hidden_act",
    std::string_view if_absent = "silu");

// down(activation(gate(x)) x up(x))
struct GatedMlp {
  // `intermediate_size` and `hidden_act`.
  static GatedMlp Read(ConfigReader& config, int64_t width_if_absent);

  Value operator()(BlockBuilder layer, Value x, std::string_view name = "mlp",
                   Role role = Role::kMlp) const;

  int64_t width;
  Elementwise::Function activation;
  bool bias = false;
};

// down(activation(up(x)))
struct PlainMlp {
  Value operator()(BlockBuilder layer, Value x, std::string_view name = "mlp",
                   Role role = Role::kMlp) const;

  int64_t width;
  Elementwise::Function activation;
  Linear linear = {};
  const char* up_name = "up_proj";
  const char* down_name = "down_proj";
};

// A router, and gated experts that are fused into two tensors.
struct RoutedMlp {
  // The experts under `count_key`, and `num_experts_per_tok`.
  static Dispatch ReadDispatch(ConfigReader& config,
                               const ConfigReader::Key& count_key,
                               int64_t count_if_absent,
                               int64_t per_token_if_absent);

  // As the modules `mlp.gate` and `mlp.experts`.
  Value operator()(BlockBuilder layer, Value x) const;

  Dispatch dispatch;
  int64_t width;
  Elementwise::Function activation;
  Linear router = {.module = false};
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_MLP_H_
