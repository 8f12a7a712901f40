#include "core/model/families/qwen.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/delta_net.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

constexpr Decoder::Defaults kDenseSizes = {
    .vocab = 151936, .hidden = 4096, .layers = 32, .positions = 32768};
constexpr GroupedAttention::Defaults kQwen3Heads = {
    .heads = 32, .kv_heads = 32, .head_dim = 128};
constexpr int64_t kDenseWidth = 22016;

int64_t ReadOptionalWindow(ConfigReader& config) {
  const int64_t window = ReadWindow(config, 4096);
  return config.Switch("use_sliding_window") ? window : 0;
}

int64_t ReadWindowLayers(ConfigReader& config, int64_t if_absent) {
  return config.Integer("max_window_layers", if_absent,
                        {.min = 0, .if_null = if_absent});
}

GroupedAttention ReadQwen3Attention(ConfigReader& config,
                                    const Decoder& decoder,
                                    const GroupedAttention::Defaults& heads,
                                    const Norm& norm, double theta = 1e4) {
  auto attention = GroupedAttention::Read(config, decoder, heads);
  attention.SetBias(config.Switch("attention_bias"));
  attention.qk_norm = norm;
  attention.rotary = ReadRotary(config, decoder, theta);
  return attention;
}

// Its layers slide from `max_window_layers` on.
Architecture Dense(ConfigReader& config, Decoder decoder, const Norm& norm,
                   const GroupedAttention& attention,
                   int64_t width = kDenseWidth, int64_t window_layers = 28) {
  const int64_t window = ReadOptionalWindow(config);
  const int64_t first = ReadWindowLayers(config, window_layers);
  const PerLayer slides =
      decoder.Slides(window > 0 ? decoder.From(first) : decoder.All(0));
  const auto mlp = GatedMlp::Read(config, width);
  decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t i) {
    return Wiring{norm}(layer, x, attention.WithWindow(slides[i] * window),
                        mlp);
  });
  return std::move(decoder).Finish(norm);
}

// The MLPs of a family with experts, by the defaults of its configuration
// class.
struct SparseMlps {
  // 1 for the layers with experts.
  PerLayer Routed(ConfigReader& config, const Decoder& decoder) const {
    if (dense_width == 0) return decoder.All(1);
    const bool any = config.Size(count_key, experts, {.min = 0}) > 0;
    const int64_t period = config.Integer("decoder_sparse_step", 1, {});
    const PerLayer dense = decoder.Among(
        config.Integers("mlp_only_layers").value_or(std::vector<int64_t>()));
    return decoder.Each(
        [&](int64_t i) { return any && (i + 1) % period == 0 && !dense[i]; });
  }

  Sublayer Read(ConfigReader& config, bool routed) const {
    if (!routed) return GatedMlp::Read(config, dense_width);
    RoutedMlp mlp = {
        ReadBalancedDispatch(config, count_key, experts, per_token),
        config.Size("moe_intermediate_size", width),
        {ReadActivation(config)}};
    mlp.dispatch.normalized =
        !normalized || config.Switch("norm_topk_prob", *normalized);
    mlp.experts.module = modules;
    mlp.experts_first = shared_width == 0;
    if (shared_width == 0) return mlp;
    const GatedMlp shared = {config.Size("shared_expert_intermediate_size",
                                         shared_width, {.min = 0}),
                             mlp.glu};
    mlp.shared = [shared = shared.Shared("shared_expert")](BlockBuilder b,
                                                           Value x) {
      const Value y = shared(b, x);
      return b.Multiply(y, b.Apply(Elementwise::Function::kSigmoid,
                                   b.Project("shared_expert_gate", x, Dim())));
    };
    return mlp;
  }

  int64_t experts;
  int64_t per_token;
  int64_t width;
  int64_t dense_width = 0;              // 0: no layer is dense.
  int64_t shared_width = 0;             // 0: no shared expert.
  std::optional<bool> normalized = {};  // None: always, whatever the config.
  ConfigReader::Key count_key = "num_experts";
  bool modules = false;  // See RoutedMlp::experts.
};

Architecture Sparse(ConfigReader& config, Decoder decoder, const Norm& norm,
                    const GroupedAttention& attention, const SparseMlps& mlps,
                    const PerLayer& windows) {
  const PerLayer routed = mlps.Routed(config, decoder);
  decoder.Layers(
      {routed, windows}, [&](BlockBuilder layer, Value x, int64_t i) {
        return Wiring{norm}(layer, x, attention.WithWindow(windows[i]),
                            mlps.Read(config, routed[i]));
      });
  return std::move(decoder).Finish(norm);
}

// Qwen3-Next packs the projections by key head, and Qwen3.5 keeps them apart.
Value LinearAttention(BlockBuilder layer, Value x, const DeltaNet& net,
                      bool packed) {
  BlockBuilder b = layer.In("linear_attn", Role::kMixer);
  Value y;
  if (packed) {
    const int64_t heads = net.keys.count();
    const int64_t group = CeilDiv(net.values.count(), heads);
    const Value qkvz =
        b.Project("in_proj_qkvz", x,
                  {DimName::kKvHeads, heads,
                   2 * (net.keys.unit() + group * net.values.unit())});
    const Value ba =
        b.Project("in_proj_ba", x, {DimName::kKvHeads, heads, 2 * group});
    const Value qkv = b.Copy({qkvz}, net.packed());
    const Value step = b.Copy({ba}, net.rates());
    const Value decay = net.Decay(b, b.Copy({ba}, net.rates()));
    y = net(b, qkv, step, decay, b.Copy({qkvz}, net.values));
  } else {
    const Value qkv = b.Project("in_proj_qkv", x, net.packed());
    const Value gate = b.Project("in_proj_z", x, net.values);
    const Value step = b.Project("in_proj_b", x, net.rates());
    y = net(b, qkv, step, net.Decay(b, b.Project("in_proj_a", x, net.rates())),
            gate);
  }
  y = b.Project("out_proj", y, b.FeaturesOf(x));
  b.Order({"dt_bias", "A_log", "conv1d", "in_proj_qkvz", "in_proj_ba", "norm",
           "out_proj"});
  return y;
}

// Gated DeltaNet, with gated attention in every few layers.
Architecture Hybrid(ConfigReader& config, Decoder decoder, int64_t kv_heads,
                    bool packed, const SparseMlps& mlps) {
  const Wiring wire = {ZeroCenteredRmsNorm(config, 1e-6)};
  auto attention = ReadQwen3Attention(
      config, decoder, {.heads = 16, .kv_heads = kv_heads, .head_dim = 256},
      wire.norm);
  attention.SetPartialRotary(ReadPartialRotary(config, decoder, 0.25));
  attention.gated = true;
  const Sublayer linear = [&](BlockBuilder layer, Value x) {
    return LinearAttention(layer, x,
                           DeltaNet::Read(config,
                                          {.key_heads = 16,
                                           .value_heads = 32,
                                           .key_dim = 128,
                                           .value_dim = 128},
                                          wire.norm.epsilon),
                           packed);
  };
  const PerLayer recurs = decoder.Recurs(
      decoder.AllButEvery(config.Integer("full_attention_interval", 4, {})));
  const PerLayer routed =
      mlps.experts > 0 ? mlps.Routed(config, decoder) : decoder.All(0);
  decoder.Layers({recurs, routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, recurs[i] ? linear : attention,
                mlps.Read(config, routed[i]));
  });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace

Architecture Qwen2(ConfigReader& config) {
  Decoder decoder(config, kDenseSizes);
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 32, .kv_heads = 32});
  attention.qkv_bias = true;
  attention.rotary = ReadRotary(config, decoder);
  return Dense(config, std::move(decoder), RmsNorm(config, 1e-6), attention);
}

Architecture Qwen2Moe(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 151936, .hidden = 2048, .layers = 24, .positions = 32768});
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 16, .kv_heads = 16});
  attention.qkv_bias = config.Switch("qkv_bias", true);
  attention.rotary = ReadRotary(config, decoder);
  const int64_t window = ReadOptionalWindow(config);
  const int64_t end = ReadWindowLayers(config, 28);
  PerLayer windows = decoder.Slides(
      decoder.Each([&](int64_t i) { return i % 2 == 0 && i < end; }));
  for (int64_t& slides : windows) slides *= window;
  return Sparse(config, std::move(decoder), RmsNorm(config, 1e-6), attention,
                {.experts = 60,
                 .per_token = 4,
                 .width = 1408,
                 .dense_width = 5632,
                 .shared_width = 5632,
                 .normalized = false},
                windows);
}

Architecture Qwen25VlText(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 152064, .hidden = 8192, .layers = 80, .positions = 32768});
  auto attention = GroupedAttention::ReadEven(config, decoder.hidden(),
                                              "num_attention_heads", 64);
  const int64_t heads = attention.queries.count();
  attention.SetKvHeads(
      config.Size("num_key_value_heads", 8, {.if_null = heads}));
  config.RequireDivides("num_key_value_heads", attention.keys.count(),
                        "num_attention_heads", heads);
  attention.qkv_bias = true;
  attention.rotary = ReadRotary(config, decoder, 1e6);
  return Dense(config, std::move(decoder), RmsNorm(config, 1e-5), attention,
               /*width=*/29568, /*window_layers=*/80);
}

Architecture Qwen3(ConfigReader& config) {
  Decoder decoder(config, kDenseSizes);
  const Norm norm = RmsNorm(config, 1e-6);
  const auto attention = ReadQwen3Attention(config, decoder, kQwen3Heads, norm);
  return Dense(config, std::move(decoder), norm, attention);
}

Architecture Qwen3Moe(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 151936, .hidden = 2048, .layers = 24, .positions = 32768});
  const Norm norm = RmsNorm(config, 1e-6);
  const auto attention =
      ReadQwen3Attention(config, decoder, {.heads = 32, .kv_heads = 4}, norm);
  const PerLayer windows = decoder.All(ReadOptionalWindow(config));
  return Sparse(config, std::move(decoder), norm, attention,
                {.experts = 128,
                 .per_token = 8,
                 .width = 768,
                 .dense_width = 6144,
                 .normalized = false,
                 .count_key = {"num_local_experts", "num_experts"},
                 .modules = true},
                windows);
}

Architecture Qwen3VlText(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 151936, .hidden = 4096, .layers = 32, .positions = 128000});
  const Wiring wire = {RmsNorm(config, 1e-6)};
  const auto attention =
      ReadQwen3Attention(config, decoder, kQwen3Heads, wire.norm, 5e5);
  decoder.Layers(wire.Around(attention, GatedMlp::Read(config, kDenseWidth)));
  return std::move(decoder).Finish(wire.norm);
}

Architecture Qwen3VlMoeText(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 151936, .hidden = 2048, .layers = 24, .positions = 128000});
  const Norm norm = RmsNorm(config, 1e-6);
  const auto attention = ReadQwen3Attention(
      config, decoder, {.heads = 16, .kv_heads = 16}, norm, 5e5);
  const PerLayer windows = decoder.All(0);
  return Sparse(config, std::move(decoder), norm, attention,
                {.experts = 60,
                 .per_token = 4,
                 .width = 1408,
                 .dense_width = 5632,
                 .count_key = {"num_local_experts", "num_experts"}},
                windows);
}

Architecture Qwen3Next(ConfigReader& config) {
  return Hybrid(
      config,
      Decoder(
          config,
          {.vocab = 151936, .hidden = 2048, .layers = 48, .positions = 32768}),
      /*kv_heads=*/2, /*packed=*/true,
      {.experts = 512,
       .per_token = 10,
       .width = 512,
       .dense_width = 5632,
       .shared_width = 512,
       .normalized = true,
       .modules = true});
}

Architecture Qwen35Text(ConfigReader& config) {
  return Hybrid(
      config,
      Decoder(
          config,
          {.vocab = 248320, .hidden = 4096, .layers = 32, .positions = 32768}),
      /*kv_heads=*/4, /*packed=*/false,
      {.experts = 0, .per_token = 0, .width = 0, .dense_width = 12288});
}

Architecture Qwen35MoeText(ConfigReader& config) {
  return Hybrid(
      config,
      Decoder(
          config,
          {.vocab = 248320, .hidden = 2048, .layers = 40, .positions = 32768}),
      /*kv_heads=*/2, /*packed=*/false,
      {.experts = 256, .per_token = 8, .width = 512, .shared_width = 512});
}

}  // namespace meshplan::model
