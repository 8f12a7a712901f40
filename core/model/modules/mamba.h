#ifndef MESHPLAN_CORE_MODEL_MODULES_MAMBA_H_
#define MESHPLAN_CORE_MODEL_MODULES_MAMBA_H_

#include <cstdint>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {

// Mamba's mixer with norms on its step, B and C, as Jamba has it.
struct Mamba {
  // The keys that begin with `mamba_`.
  static Mamba Read(ConfigReader& config, const Dim& hidden, const Norm& norm);

  // As the module `mamba`.
  Value operator()(BlockBuilder layer, Value x) const;

  int64_t channels;
  int64_t state_size;
  int64_t step_rank;
  int64_t taps;
  bool convolution_bias;
  bool bias;
  Norm norm;
};

// Mamba-2's mixer, whose heads share B and C in groups.
struct Mamba2Mixer {
  // `count` heads that share `channels` evenly, as `head_dim_key` must agree.
  static Dim ReadHeads(ConfigReader& config, int64_t channels,
                       const char* count_key, const char* head_dim_key);
  // The keys that begin with `mamba_`, as Bamba's heirs have them.
  static Mamba2Mixer Read(ConfigReader& config, int64_t channels,
                          double epsilon);

  Value operator()(BlockBuilder layer, Value x) const;

  Dim heads;
  int64_t groups;
  int64_t state_size;
  int64_t taps;
  int64_t chunk_size;
  bool convolution_bias;
  bool input_bias;
  bool output_bias;
  double epsilon;
  bool normalized = true;
  bool norm_by_group = false;
  bool norm_before_gate = false;
  const char* module = "mixer";
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_MAMBA_H_
