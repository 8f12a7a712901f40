#ifndef MESHPLAN_CORE_MODEL_MODULES_NORM_H_
#define MESHPLAN_CORE_MODEL_MODULES_NORM_H_

#include "core/model/config_reader.h"
#include "core/model/op.h"

namespace meshplan::model {

// Llama's, with `rms_norm_eps`.
Norm RmsNorm(ConfigReader& config, double epsilon_if_absent);
// The same, but its weight scales before the cast from float32,
Norm Float32RmsNorm(ConfigReader& config, double epsilon_if_absent);
// and that with 1 + weight, as Gemma has it.
Norm ZeroCenteredRmsNorm(ConfigReader& config, double epsilon_if_absent);

// nn.LayerNorm.
Norm LayerNorm(double epsilon, bool bias = true);

Norm WithoutWeight(Norm norm);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_NORM_H_
