#include "core/model/modules/mlp.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/text.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {

using Function = Elementwise::Function;

Function ReadActivation(ConfigReader& config, const ConfigReader::Key& key,
                        std::string_view if_absent) {
  constexpr std::pair<std::string_view, Function> kActivations[] = {
      {"gelu", Function::kGelu},
      {"gelu_accurate", Function::kGeluTanhUnfused},
      {"gelu_fast", Function::kGeluTanhUnfused},
      {"gelu_new", Function::kGeluTanhUnfused},
      {"gelu_python_tanh", Function::kGeluTanhUnfused},
      {"gelu_pytorch_tanh", Function::kGeluTanh},
      {"quick_gelu", Function::kQuickGelu},
      {"relu", Function::kRelu},
      {"relu2", Function::kSquaredRelu},
      {"sigmoid", Function::kSigmoid},
      {"silu", Function::kSilu},
      {"swish", Function::kSilu},
      {"tanh", Function::kTanh}};
  const std::string name = config.Text(key, if_absent);
  for (const auto& [known, function] : kActivations) {
    if (name == known) return function;
  }
  config.Refuse(key.name(), Quote(name),
                " is not an activation that meshplan knows");
  return Function::kSilu;
}

Glu Glu::Clamped(double limit) {
  return {.activation = Function::kQuickGelu, .limit = limit, .up_shift = 1};
}

Value Glu::operator()(BlockBuilder b, Value gate, Value up) const {
  if (limit > 0) {
    gate = b.Apply(Function::kClamp, gate, limit);
    up = b.Apply(Function::kClamp, up, limit);
  }
  if (up_shift != 0) up = b.Apply(Function::kShift, up, up_shift);
  return b.Multiply(b.Apply(activation, gate), up);
}

GatedMlp GatedMlp::Read(ConfigReader& config, int64_t width_if_absent) {
  return {config.Size("intermediate_size", width_if_absent),
          {ReadActivation(config)}};
}

GatedMlp GatedMlp::Named(const char* module) const {
  GatedMlp named = *this;
  named.names.module = module;
  return named;
}

GatedMlp GatedMlp::Shared(const char* module) const {
  GatedMlp shared = Named(module);
  shared.role = Role::kSharedExperts;
  return shared;
}

Value GatedMlp::operator()(BlockBuilder layer, Value x) const {
  BlockBuilder b = layer.In(names.module, role);
  const Dim inner(DimName::kMlp, width);
  const Linear linear = {.bias = bias};
  const bool fused = names.up == nullptr;
  const Value first = b.Project(
      names.gate, x, fused ? Dim::Pack({inner, inner}) : inner, linear);
  const Value gate = fused ? b.View(first, inner) : first;
  const Value up =
      fused ? b.View(first, inner) : b.Project(names.up, x, inner, linear);
  const Value product = glu(b, gate, up);
  return b.Project(names.down, product, b.FeaturesOf(x), linear);
}

Value PlainMlp::operator()(BlockBuilder layer, Value x) const {
  BlockBuilder b = layer.In(module, role);
  const Value up = b.Project(up_name, x, {DimName::kMlp, width}, linear);
  return b.Project(down_name, b.Apply(activation, up), b.FeaturesOf(x), linear);
}

}  // namespace meshplan::model
