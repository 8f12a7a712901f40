#include "core/model/families/minimax.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

constexpr double kTheta = 5e6;

Dispatch ReadSigmoidDispatch(ConfigReader& config, int64_t experts,
                             int64_t per_token) {
  Dispatch dispatch = ReadBalancedDispatch(
      config, {"num_experts", "num_local_experts"}, experts, per_token);
  dispatch.score = Dispatch::Score::kSigmoid;
  dispatch.balancing_bias = true;
  return dispatch;
}

// Gives `attention` an indexer, which picks blocks of keys.
GroupedAttention WithBlockIndexer(ConfigReader& config,
                                  GroupedAttention attention,
                                  const Norm& norm) {
  ConfigReader legacy = config.Nested("sparse_attention_config");
  const auto size = [&](const char* legacy_key, const char* key,
                        int64_t if_absent) {
    return legacy.Has(legacy_key) ? legacy.Size(legacy_key, 0)
                                  : config.Size(key, if_absent);
  };
  const Dim heads(DimName::kLatent,
                  size("sparse_num_index_heads", "index_n_heads", 4),
                  size("sparse_index_dim", "index_head_dim", 128));
  attention.attention.window = std::min(
      kMaxSize, size("sparse_block_size", "index_block_size", 128) *
                    size("sparse_topk_blocks", "index_topk_blocks", 16));
  attention.attention.indexed = true;
  attention.attention.index_width = heads.size();
  attention.indexer = [heads, norm](BlockBuilder b, Value x) {
    const Dim head(DimName::kLatent, heads.unit());
    const Value q = b.Project("q_proj", x, heads);
    const Value k = b.Project("k_proj", x, head);
    b.Normalize("q_norm", q, norm, head);
    return b.Normalize("k_norm", k, norm);
  };
  return attention;
}

}  // namespace

Architecture MinimaxM2(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 200064, .hidden = 3072, .layers = 62, .positions = 196608});
  const Wiring wire = {RmsNorm(config, 1e-6)};
  auto attention = GroupedAttention::Read(
      config, decoder, {.heads = 48, .kv_heads = 8, .head_dim = 128});
  attention.qk_norm = wire.norm;
  attention.norm_span = GroupedAttention::NormSpan::kAllHeads;
  attention.SetPartialRotary(ReadPartialRotary(config, decoder, 1, kTheta));
  RoutedMlp experts = {ReadSigmoidDispatch(config, 256, 8),
                       config.Size("intermediate_size", 1536),
                       {ReadActivation(config)}};
  experts.dispatch.jitter = config.Number("router_jitter_noise", 0);
  experts.experts.module = true;
  decoder.Layers(wire.Around(attention, experts));
  return std::move(decoder).Finish(wire.norm);
}

Architecture MinimaxM3Text(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 200064, .hidden = 6144, .layers = 60, .positions = 524288});
  const Wiring wire = {ZeroCenteredRmsNorm(config, 1e-6)};
  auto attention = GroupedAttention::Read(
      config, decoder, {.heads = 64, .kv_heads = 4, .head_dim = 128});
  attention.qk_norm = wire.norm;
  attention.SetPartialRotary(ReadPartialRotary(config, decoder, 1, kTheta));
  const Glu glu = Glu::Clamped(config.Number("swiglu_limit", 7));
  const auto mlp = [&](const char* key, int64_t width_if_absent) {
    return GatedMlp{.width = config.Size(key, width_if_absent),
                    .glu = glu,
                    .names = GatedMlp::kFused};
  };
  const auto experts = [&] {
    RoutedMlp routed = {
        .dispatch = ReadSigmoidDispatch(config, 128, 4),
        .width = config.Size("intermediate_size", 3072),
        .glu = glu,
        .shared = mlp("shared_intermediate_size", 3072).Shared()};
    routed.dispatch.scale = config.Number("routed_scaling_factor", 2);
    return routed;
  };
  ConfigReader legacy = config.Nested("sparse_attention_config");
  const PerLayer picks = decoder.Pattern(
      "layer_types", {"full_attention", "minimax_m3_sparse"},
      config.Has("layer_types")
          ? decoder.All(0)
          : decoder.Flags(legacy, "sparse_attention_freq", decoder.All(0)));
  const PerLayer routed = decoder.Routes(
      config.Has("mlp_layer_types")
          ? decoder.All(1)
          : decoder.Flags(config, "moe_layer_freq", decoder.All(1)));
  decoder.Layers({picks, routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(
        layer, x,
        picks[i] ? WithBlockIndexer(config, attention, wire.norm) : attention,
        routed[i] ? Sublayer(experts())
                  : mlp("dense_intermediate_size", 12288));
  });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
