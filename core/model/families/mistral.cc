#include "core/model/families/mistral.h"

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
namespace {

constexpr Decoder::Defaults kSizes = {
    .vocab = 32000, .hidden = 4096, .layers = 32, .positions = 131072};
constexpr GroupedAttention::Defaults kHeads = {.heads = 32, .kv_heads = 8};
constexpr int64_t kWidth = 14336;

}  // namespace

Architecture Mistral(ConfigReader& config) {
  Decoder decoder(config, kSizes);
  const Norm norm = RmsNorm(config, 1e-6);
  auto attention = GroupedAttention::Read(config, decoder, kHeads);
  attention.rotary = ReadRotary(config, decoder);
  const int64_t window = ReadWindow(config, 4096);
  // transformers takes a config with `layer_types` for a Ministral.
  const PerLayer slides =
      decoder.Pattern("layer_types", {"full_attention", "sliding_attention"},
                      [](int64_t) { return 1; });
  const auto mlp = GatedMlp::Read(config, kWidth);
  decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t index) {
    attention.attention.window = slides[index] * window;
    return PreNormLayer(layer, x, norm, attention, mlp);
  });
  return std::move(decoder).Finish(norm);
}

Architecture Mixtral(ConfigReader& config) {
  Decoder decoder(config, kSizes);
  const Norm norm = RmsNorm(config, 1e-5);
  auto attention = GroupedAttention::Read(config, decoder, kHeads);
  attention.rotary = ReadRotary(config, decoder, 1e6);
  attention.attention.window = ReadWindow(config, 0);
  RoutedMlp experts = {RoutedMlp::ReadDispatch(
                           config, {"num_experts", "num_local_experts"}, 8, 2),
                       config.Size("intermediate_size", kWidth),
                       ReadActivation(config)};
  experts.dispatch.balancing_loss = config.Number("router_aux_loss_coef", 1e-3);
  experts.dispatch.jitter = config.Number("router_jitter_noise", 0);
  decoder.Layers({}, [&](BlockBuilder layer, Value x, int64_t) {
    return PreNormLayer(layer, x, norm, attention, experts);
  });
  return std::move(decoder).Finish(norm);
}

}  // namespace meshplan::model
