#include "core/model/families/lfm.h"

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
#include "core/model/modules/convolution.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

int64_t ReadWidth(ConfigReader& config) {
  int64_t width = config.Size({"block_ff_dim", "intermediate_size"}, 12288);
  if (!config.Switch("block_auto_adjust_ff_dim", true)) return width;
  // Two thirds give a gated MLP the size of a plain one.
  width = 2 * width / 3;
  constexpr const char* kKey = "block_ffn_dim_multiplier";
  const double multiplier = config.Number(kKey, 1);
  const bool scales = multiplier != 0 || config.Has(kKey);  // It is not null.
  const double scaled = scales ? multiplier * width : width;
  if (scaled < 1 || scaled > kMaxSize) {
    config.Refuse(kKey, "makes the MLP's width ", scaled);
    return 1;
  }
  const int64_t step =
      scales ? config.Integer("block_multiple_of", 256, {}) : 1;
  return step * CeilDiv(static_cast<int64_t>(scaled), step);
}

// A short convolution between two gates.
Value GatedConvolution(ConfigReader& config, BlockBuilder layer, Value x) {
  BlockBuilder b = layer.In("conv", Role::kMixer);
  const Dim channels(DimName::kHeads, b.FeaturesOf(x).size());
  const bool bias = config.Switch("conv_bias");
  const Value all = b.Project(
      "in_proj", x, Dim::Pack({channels, channels, channels}), {.bias = bias});
  Value y = b.View(all, channels);
  y = Convolve(b, "conv", b.Multiply(y, b.View(all, channels)),
               {config.Size("conv_L_cache", 3)}, bias);
  y = b.Project("out_proj", b.Multiply(b.View(all, channels), y),
                b.FeaturesOf(x), {.bias = bias});
  b.Order({"conv"});
  return y;
}

}  // namespace

Architecture Lfm2(ConfigReader& config) {
  Decoder decoder(config,
                  {.vocab = 65536,
                   .hidden = 2560,
                   .layers = 32,
                   .positions = 128000,
                   .tied = true},
                  {.final_norm = "embedding_norm"});
  const Wiring wire = {.norm = {.epsilon = config.Number("norm_eps", 1e-5)},
                       .before_mixer = "operator_norm",
                       .before_mlp = "ffn_norm"};
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 32, .kv_heads = 8});
  attention.attention.dropout = 0;
  attention.qk_norm = wire.norm;
  attention.rotary = ReadRotary(config, decoder, 1e6);
  attention.names = {.output = "out_proj",
                     .query_norm = "q_layernorm",
                     .key_norm = "k_layernorm"};
  const Sublayer convolution = [&](BlockBuilder layer, Value x) {
    return GatedConvolution(config, layer, x);
  };
  const GatedMlp mlp = {.width = ReadWidth(config),
                        .glu = {Elementwise::Function::kSilu},
                        .names = {"feed_forward", "w1", "w3", "w2"}};
  const std::optional<std::vector<int64_t>> listed =
      config.Integers("full_attn_idxs");
  PerLayer attends = decoder.Pattern(
      "layer_types", {"conv", "full_attention", "linear_attention"},
      listed ? decoder.Among(*listed) : decoder.All(1));
  for (int64_t& type : attends) type %= 2;
  decoder.Layers({attends}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, attends[i] ? attention : convolution, mlp);
  });
  Architecture model = std::move(decoder).Finish(wire.norm);
  model.tied = config.Switch("tie_embedding", model.tied);
  return model;
}

}  // namespace meshplan::model
