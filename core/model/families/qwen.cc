#include "core/model/families/qwen.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

constexpr Decoder::Defaults kDenseSizes = {
    .vocab = 151936, .hidden = 4096, .layers = 32, .positions = 32768};

int64_t ReadOptionalWindow(ConfigReader& config) {
  const int64_t window = ReadWindow(config, 4096);
  return config.Switch("use_sliding_window") ? window : 0;
}

Architecture DenseQwen(ConfigReader& config, Decoder decoder, const Norm& norm,
                       GroupedAttention attention) {
  attention.rotary = ReadRotary(config, decoder);
  const int64_t window = ReadOptionalWindow(config);
  const int64_t first =
      config.Integer("max_window_layers", 28, {.min = 0, .if_null = 28});
  const PerLayer slides = decoder.Pattern(
      "layer_types", {"full_attention", "sliding_attention"},
      [&](int64_t layer) { return window > 0 && layer >= first; });
  const auto mlp = GatedMlp::Read(config, 22016);
  decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t index) {
    attention.attention.window = slides[index] * window;
    return PreNormLayer(layer, x, norm, attention, mlp);
  });
  return std::move(decoder).Finish(norm);
}

}  // namespace

Architecture Qwen2(ConfigReader& config) {
  Decoder decoder(config, kDenseSizes);
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 32, .kv_heads = 32});
  attention.qkv_bias = true;
  return DenseQwen(config, std::move(decoder), RmsNorm(config, 1e-6),
                   attention);
}

Architecture Qwen3(ConfigReader& config) {
  Decoder decoder(config, kDenseSizes);
  const Norm norm = RmsNorm(config, 1e-6);
  auto attention = GroupedAttention::Read(
      config, decoder, {.heads = 32, .kv_heads = 32, .head_dim = 128});
  attention.qkv_bias = attention.output_bias = config.Switch("attention_bias");
  attention.head_norm = norm;
  return DenseQwen(config, std::move(decoder), norm, attention);
}

Architecture Qwen3Moe(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 151936, .hidden = 2048, .layers = 24, .positions = 32768});
  const Norm norm = RmsNorm(config, 1e-6);
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 32, .kv_heads = 4});
  attention.qkv_bias = attention.output_bias = config.Switch("attention_bias");
  attention.head_norm = norm;
  attention.rotary = ReadRotary(config, decoder);
  attention.attention.window = ReadOptionalWindow(config);

  const ConfigReader::Key count_key = {"num_experts", "num_local_experts"};
  const bool has_experts = config.Size(count_key, 128, {.min = 0}) > 0;
  const int64_t period = config.Integer("decoder_sparse_step", 1, {});
  const std::vector<int64_t> dense =
      config.Integers("mlp_only_layers").value_or(std::vector<int64_t>());
  const PerLayer routed = decoder.Each([&](int64_t layer) {
    return has_experts && (layer + 1) % period == 0 &&
           std::ranges::count(dense, layer) == 0;
  });
  decoder.Layers({routed}, [&](BlockBuilder layer, Value x, int64_t index) {
    if (!routed[index]) {
      return PreNormLayer(layer, x, norm, attention,
                          GatedMlp::Read(config, 6144));
    }
    RoutedMlp experts = {RoutedMlp::ReadDispatch(config, count_key, 128, 8),
                         config.Size("moe_intermediate_size", 768),
                         ReadActivation(config)};
    experts.dispatch.normalized = config.Switch("norm_topk_prob");
    experts.dispatch.balancing_loss =
        config.Number("router_aux_loss_coef", 1e-3);
    x = PreNormLayer(layer, x, norm, attention, experts);
    layer.Order({"self_attn", "mlp.experts", "mlp"});
    return x;
  });
  return std::move(decoder).Finish(norm);
}

}  // namespace meshplan::model
