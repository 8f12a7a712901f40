#include "core/model/families/deepseek.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/deepseek_experts.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/latent_attention.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

constexpr LatentAttention::Defaults kV3Heads = {.heads = 128,
                                                .query_rank = 1536};
constexpr DeepseekExperts kV3Experts = {.experts = 256,
                                        .per_token = 8,
                                        .width = 2048,
                                        .scale = 2.5,
                                        .groups = 8,
                                        .chosen_groups = 4,
                                        .modules = true};
constexpr int64_t kV3Width = 18432;

RoutedMlp ReadV2Experts(ConfigReader& config, bool bias) {
  // transformers has no default for the experts of a token; 6 is that of all
  // released models.
  RoutedMlp mlp = {.dispatch = ReadDispatch(
                       config, {"num_experts", "n_routed_experts"}, 64, 6),
                   .width = config.Size("moe_intermediate_size", 1407),
                   .glu = {ReadActivation(config)},
                   .experts_first = true};
  mlp.router.float32 = true;
  mlp.experts.module = true;
  Dispatch& dispatch = mlp.dispatch;
  dispatch.normalized = false;  // transformers passes over `norm_topk_prob`.
  dispatch.scale = config.Number("routed_scaling_factor", 1);
  if (config.Text("topk_method") == "group_limited_greedy") {
    dispatch.groups = config.Integer("n_group", 1, {.if_null = 1});
    dispatch.chosen_groups = std::min(
        dispatch.groups, config.Integer("topk_group", 1, {.if_null = 1}));
  }
  mlp.shared = GatedMlp{mlp.width * config.Size("n_shared_experts", 2,
                                                {.min = 0, .if_null = 0}),
                        mlp.glu, bias}
                   .Shared();
  return mlp;
}

}  // namespace

Architecture DeepseekV2(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 102400, .hidden = 4096, .layers = 32, .positions = 2048});
  const Wiring wire = {RmsNorm(config, 1e-6)};
  auto attention =
      LatentAttention::Read(config, {.heads = 32, .query_rank = 1536});
  attention.ReadPositions(config, decoder, /*interleaved=*/true);
  const bool bias = config.Switch("mlp_bias");
  const PerLayer routed = AfterDenseLayers(config, decoder, 0);
  decoder.Layers({routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    if (routed[i]) {
      return wire(layer, x, attention, ReadV2Experts(config, bias));
    }
    auto mlp = GatedMlp::Read(config, 11008);
    mlp.bias = bias;
    return wire(layer, x, attention, mlp);
  });
  return std::move(decoder).Finish(wire.norm);
}

Architecture DeepseekV3(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 129280, .hidden = 7168, .layers = 61, .positions = 4096});
  const Wiring wire = {RmsNorm(config, 1e-6)};
  auto attention = LatentAttention::Read(config, kV3Heads);
  attention.ReadPositions(config, decoder,
                          config.Switch("rope_interleave", true));
  const PerLayer routed = AfterDenseLayers(config, decoder, 3);
  decoder.Layers({routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, attention,
                kV3Experts.OrDense(config, routed[i], kV3Width));
  });
  return std::move(decoder).Finish(wire.norm);
}

Architecture DeepseekV32(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 129280, .hidden = 7168, .layers = 61, .positions = 163840});
  const Wiring wire = {RmsNorm(config, 1e-6)};
  auto attention = LatentAttention::Read(config, kV3Heads);
  attention.ReadPositions(config, decoder, /*interleaved=*/true);
  attention.ReadIndexer(config, 64, /*interleaved=*/false);
  const PerLayer routed = decoder.Routes(AfterDenseLayers(config, decoder, 3));
  decoder.Layers({routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(
        layer, x, attention,
        kV3Experts.OrDense(config, routed[i], kV3Width,
                           {.experts = {"num_local_experts", "num_experts",
                                        "n_routed_experts"}}));
  });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
