#include "core/model/modules/experts.h"

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {

Dispatch ReadDispatch(ConfigReader& config, const ConfigReader::Key& count_key,
                      int64_t count_if_absent, int64_t per_token_if_absent,
                      const ConfigReader::Key& per_token_key) {
  const Dispatch dispatch = {
      .experts = config.Size(count_key, count_if_absent),
      .per_token = config.Size(per_token_key, per_token_if_absent,
                               {.if_null = per_token_if_absent})};
  if (dispatch.per_token > dispatch.experts) {
    config.Refuse(per_token_key.name(), dispatch.per_token, " is above the ",
                  dispatch.experts, " experts");
  }
  return dispatch;
}

Dispatch ReadBalancedDispatch(ConfigReader& config,
                              const ConfigReader::Key& count_key,
                              int64_t count_if_absent,
                              int64_t per_token_if_absent,
                              const ConfigReader::Key& per_token_key) {
  Dispatch dispatch = ReadDispatch(config, count_key, count_if_absent,
                                   per_token_if_absent, per_token_key);
  dispatch.balancing_loss =
      config.Number("router_aux_loss_coef", kUsualBalancingLoss);
  return dispatch;
}

Value RoutedMlp::Route(BlockBuilder mlp, Value x) const {
  return mlp.In("", Role::kRouter)
      .Project(router_name, x, {DimName::kRouter, dispatch.experts}, router);
}

Value RoutedMlp::Run(BlockBuilder mlp, Value x, Value logits) const {
  BlockBuilder b = mlp.In("experts", Role::kExperts);
  const Dim count(DimName::kExpert, dispatch.experts);
  const auto project = [&](const char* name, Value rows, const Dim& out) {
    const Dim in = b.FeaturesOf(rows);
    const Value y = b.Append(experts, {rows}, out);
    b.Own(name, {count, experts.transposed ? in : out,
                 experts.transposed ? out : in});
    if (experts.bias) b.Own(absl::StrCat(name, "_bias"), {count, out});
    return y;
  };
  const Dim features = b.FeaturesOf(x);
  const Dim inner(DimName::kMlp, width);
  Value y = b.Append(dispatch, {x, logits}, features);
  if (form == Form::kPlain) {
    y = b.Apply(glu.activation, project("up_proj", y, inner));
  } else {
    y = project("gate_up_proj", y,
                form == Form::kGated ? Dim::Pack({inner, inner})
                                     : Dim(DimName::kMlp, width, 2));
    const Value gate = b.View(y, inner);
    y = glu(b, gate, b.View(y, inner));
  }
  return b.Append(Combine{}, {project("down_proj", y, features)}, features);
}

Value RoutedMlp::operator()(BlockBuilder layer, Value x) const {
  BlockBuilder mlp = layer.In(module, Role::kSharedExperts);
  const Value y = Run(mlp, x, Route(mlp, x));
  if (experts_first) mlp.Order({"experts"});
  return shared ? layer.Add(y, shared(mlp, x)) : y;
}

}  // namespace meshplan::model
