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
  config.Refuse(key.names()[0], Quote(name),
                " is not an activation that meshplan knows");
  return Function::kSilu;
}

GatedMlp GatedMlp::Read(ConfigReader& config, int64_t width_if_absent) {
  return {config.Size("intermediate_size", width_if_absent),
          ReadActivation(config)};
}

Value GatedMlp::operator()(BlockBuilder layer, Value x, std::string_view name,
                           Role role) const {
  BlockBuilder b = layer.In(name, role);
  const Dim inner(DimName::kMlp, width);
  const Value gate =
      b.Apply(activation, b.Project("gate_proj", x, inner, {.bias = bias}));
  const Value up = b.Project("up_proj", x, inner, {.bias = bias});
  return b.Project("down_proj", b.Multiply(gate, up), b.FeaturesOf(x),
                   {.bias = bias});
}

Value PlainMlp::operator()(BlockBuilder layer, Value x, std::string_view name,
                           Role role) const {
  BlockBuilder b = layer.In(name, role);
  const Value up = b.Project(up_name, x, {DimName::kMlp, width}, linear);
  return b.Project(down_name, b.Apply(activation, up), b.FeaturesOf(x), linear);
}

Dispatch RoutedMlp::ReadDispatch(ConfigReader& config,
                                 const ConfigReader::Key& count_key,
                                 int64_t count_if_absent,
                                 int64_t per_token_if_absent) {
  const Dispatch dispatch = {
      .experts = config.Size(count_key, count_if_absent),
      .per_token = config.Size("num_experts_per_tok", per_token_if_absent)};
  if (dispatch.per_token > dispatch.experts) {
    config.Refuse("num_experts_per_tok", dispatch.per_token, " is above the ",
                  dispatch.experts, " experts");
  }
  return dispatch;
}

Value RoutedMlp::operator()(BlockBuilder layer, Value x) const {
  const BlockBuilder mlp = layer.In("mlp");
  const Dim hidden = mlp.FeaturesOf(x);
  const Dim experts(DimName::kExpert, dispatch.experts);
  const Dim inner(DimName::kMlp, width);
  const Dim packed = Dim::Pack({inner, inner});
  const Value logits =
      mlp.In("", Role::kRouter)
          .Project("gate", x, {DimName::kRouter, dispatch.experts}, router);

  BlockBuilder b = mlp.In("experts", Role::kExperts);
  const Value rows = b.Append(dispatch, {x, logits}, hidden);
  const Value gate_up = b.Append(Linear{.module = false}, {rows}, packed);
  b.Own("gate_up_proj", {experts, packed, hidden});
  const Value gate = b.Apply(activation, b.View(gate_up, inner));
  const Value product = b.Multiply(gate, b.View(gate_up, inner));
  const Value down = b.Append(Linear{.module = false}, {product}, hidden);
  b.Own("down_proj", {experts, hidden, inner});
  return b.Append(Combine{}, {down}, hidden);
}

}  // namespace meshplan::model
