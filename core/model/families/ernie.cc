#include "core/model/families/ernie.h"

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

namespace meshplan::model {
namespace {

Value Experts(ConfigReader& config, BlockBuilder layer, Value x, bool bias) {
  RoutedMlp experts = {
      ReadBalancedDispatch(config, {"num_experts", "moe_num_experts"}, 64, 6,
                           {"num_experts_per_tok", "moe_k"}),
      config.Size("moe_intermediate_size", 1536),
      {ReadActivation(config)}};
  experts.router.float32 = true;
  experts.experts.module = true;
  experts.dispatch.balancing_bias = true;
  BlockBuilder mlp = layer.In("mlp");
  const Value logits = experts.Route(mlp, x);
  // A parameter here, though a frozen one; other families have a buffer.
  mlp.Own("gate.moe_statics.e_score_correction_bias",
          {Dim(), mlp.FeaturesOf(logits)});
  const Value y = experts.Run(mlp, x, logits);
  const int64_t shared = config.Size("moe_num_shared_experts", 2, {.min = 0});
  if (shared == 0) return y;
  return layer.Add(
      y, GatedMlp{experts.width * shared, experts.glu, bias}.Shared()(mlp, x));
}

}  // namespace

Architecture Ernie45Moe(ConfigReader& config) {
  Decoder decoder(config, {.vocab = 103424,
                           .hidden = 2560,
                           .layers = 28,
                           .positions = 131072,
                           .tied = true});
  const Wiring wire = {RmsNorm(config, 1e-5)};
  const bool bias = config.Switch("use_bias");
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 20, .kv_heads = 4});
  attention.SetBias(bias);
  attention.attention.dropout = 0;
  attention.rotary = ReadRotary(config, decoder, 5e5);
  attention.rotary->interleaved = true;
  const int64_t period = config.Integer("moe_layer_interval", 1, {});
  const int64_t first = config.Integer("moe_layer_start_index", 1, {.min = 0});
  const int64_t last = config.Integer("moe_layer_end_index", -1, {.min = -1});
  const PerLayer routed = decoder.Each([&](int64_t i) {
    return (i + 1) % period == 0 && i >= first && (last == -1 || i <= last);
  });
  decoder.Layers({routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, attention, [&](BlockBuilder b, Value y) {
      if (routed[i]) return Experts(config, b, y, bias);
      auto mlp = GatedMlp::Read(config, 12288);
      mlp.bias = bias;
      return mlp(b, y);
    });
  });
  return std::move(decoder).Finish(wire.norm, {.bias = bias});
}

}  // namespace meshplan::model
