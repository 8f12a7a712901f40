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

// activation(gate) x up
struct Glu {
  // gpt-oss's: both are clamped, and 1 is added to `up`.
  static Glu Clamped(double limit);

  Value operator()(BlockBuilder b, Value gate, Value up) const;

  Elementwise::Function activation;
  double limit = 0;
  double up_shift = 0;
};

// down(glu(gate(x), up(x)))
struct GatedMlp {
  struct Names {
    const char* module = "mlp";
    const char* gate = "gate_proj";
    const char* up = "up_proj";  // Null: `gate` projects both.
    const char* down = "down_proj";
  };
  static constexpr Names kFused = {"mlp", "gate_up_proj", nullptr, "down_proj"};

  // `intermediate_size` and `hidden_act`.
  static GatedMlp Read(ConfigReader& config, int64_t width_if_absent);

  GatedMlp Named(const char* module) const;
  // As the experts that every token passes.
  GatedMlp Shared(const char* module = "shared_experts") const;

  Value operator()(BlockBuilder layer, Value x) const;

  int64_t width;
  Glu glu;
  bool bias = false;
  Names names = {};
  Role role = Role::kMlp;
};

// down(activation(up(x)))
struct PlainMlp {
  Value operator()(BlockBuilder layer, Value x) const;

  int64_t width;
  Elementwise::Function activation;
  Linear linear = {};
  const char* up_name = "up_proj";
  const char* down_name = "down_proj";
  const char* module = "mlp";
  Role role = Role::kMlp;
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_MLP_H_
