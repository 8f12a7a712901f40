#include "core/model/modules/norm.h"

#include "core/model/config_reader.h"
#include "core/model/op.h"

namespace meshplan::model {

Norm RmsNorm(ConfigReader& config, double epsilon_if_absent) {
  return {.epsilon = config.Number("rms_norm_eps", epsilon_if_absent)};
}

Norm Float32RmsNorm(ConfigReader& config, double epsilon_if_absent) {
  Norm norm = RmsNorm(config, epsilon_if_absent);
  norm.form = Norm::Form::kScaleThenCast;
  return norm;
}

Norm ZeroCenteredRmsNorm(ConfigReader& config, double epsilon_if_absent) {
  Norm norm = Float32RmsNorm(config, epsilon_if_absent);
  norm.zero_centered = true;
  return norm;
}

Norm LayerNorm(double epsilon, bool bias) {
  return {.kind = Norm::Kind::kLayer,
          .form = Norm::Form::kKernel,
          .epsilon = epsilon,
          .bias = bias};
}

Norm WithoutWeight(Norm norm) {
  norm.weight = norm.bias = false;
  return norm;
}

}  // namespace meshplan::model
