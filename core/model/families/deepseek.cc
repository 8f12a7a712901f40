#include "core/model/families/deepseek.h"

#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/op.h"

namespace meshplan::model {

Architecture DeepseekV3(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 129280, .hidden = 7168, .layers = 61, .positions = 4096});
  const Norm norm = RmsNorm(config, 1e-6);
  auto attention = LatentAttention::Read(config, {.heads = 128,
                                                  .query_rank = 1536,
                                                  .kv_rank = 512,
                                                  .plain_dim = 128,
                                                  .rotary_dim = 64,
                                                  .value_dim = 128});
  attention.rotary = ReadRotary(config, decoder);
  attention.rotary.interleaved = config.Switch("rope_interleave", true);
  const int64_t dense = config.Size("first_k_dense_replace", 3, {.min = 0});
  const PerLayer routed =
      decoder.Each([&](int64_t layer) { return layer >= dense; });
  const auto experts = [&](BlockBuilder layer, Value x) {
    RoutedMlp mlp = {
        RoutedMlp::ReadDispatch(
            config, {"n_routed_experts", "num_local_experts"}, 256, 8),
        config.Size("moe_intermediate_size", 2048), ReadActivation(config)};
    mlp.router.float32 = true;
    mlp.dispatch.score = Dispatch::Score::kSigmoid;
    mlp.dispatch.balancing_bias = true;
    mlp.dispatch.normalized = config.Switch("norm_topk_prob", true);
    mlp.dispatch.scale = config.Number("routed_scaling_factor", 2.5);
    mlp.dispatch.groups = config.Integer("n_group", 8, {.if_null = 1});
    mlp.dispatch.chosen_groups =
        config.Integer("topk_group", 4, {.if_null = 1});
    const GatedMlp shared = {mlp.width * config.Size("n_shared_experts", 1,
                                                     {.min = 0, .if_null = 0}),
                             mlp.activation};
    const Value y = mlp(layer, x);
    layer.In("mlp").Order({"experts"});
    return layer.Add(
        y, shared(layer, x, "mlp.shared_experts", Role::kSharedExperts));
  };
  decoder.Layers({routed}, [&](BlockBuilder layer, Value x, int64_t index) {
    return routed[index] ? PreNormLayer(layer, x, norm, attention, experts)
                         : PreNormLayer(layer, x, norm, attention,
                                        GatedMlp::Read(config, 18432));
  });
  return std::move(decoder).Finish(norm);
}

}  // namespace meshplan::model
