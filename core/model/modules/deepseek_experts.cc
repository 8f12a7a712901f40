#include "core/model/modules/deepseek_experts.h"

#include <algorithm>
#include <cstdint>

#include "core/model/config_reader.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mlp.h"
#include "core/model/op.h"

namespace meshplan::model {

PerLayer AfterDenseLayers(ConfigReader& config, const Decoder& decoder,
                          int64_t dense_if_absent) {
  return decoder.From(
      config.Size("first_k_dense_replace", dense_if_absent, {.min = 0}));
}

Sublayer DeepseekExperts::OrDense(ConfigReader& config, bool routed,
                                  int64_t dense_width, const Keys& keys) const {
  if (routed) return Read(config, keys);
  return GatedMlp::Read(config, dense_width);
}

RoutedMlp DeepseekExperts::Read(ConfigReader& config, const Keys& keys) const {
  RoutedMlp mlp = {.dispatch = ReadDispatch(config, keys.experts, experts,
                                            per_token, keys.per_token),
                   .width = config.Size("moe_intermediate_size", width),
                   .glu = {ReadActivation(config, keys.activation, activation)},
                   .experts_first = true};
  mlp.router.float32 = true;
  mlp.experts.module = modules;
  Dispatch& dispatch = mlp.dispatch;
  dispatch.score = Dispatch::Score::kSigmoid;
  dispatch.balancing_bias = true;
  dispatch.normalized = config.Switch(keys.normalized, true);
  dispatch.scale = config.Number("routed_scaling_factor", scale);
  if (dispatch.scale == 0) dispatch.scale = 1;  // Null.
  dispatch.groups = config.Integer(keys.groups, groups, {.if_null = 1});
  dispatch.chosen_groups =
      std::min(dispatch.groups,
               config.Integer("topk_group", chosen_groups, {.if_null = 1}));
  if (shared > 0) {
    const int64_t count =
        config.Size(keys.shared, shared, {.min = 0, .if_null = 0});
    mlp.shared = GatedMlp{mlp.width * count, mlp.glu}.Shared();
  }
  return mlp;
}

}  // namespace meshplan::model
