#include "core/model/families/jamba.h"

#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mamba.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/wiring.h"

namespace meshplan::model {
namespace {

// 1 for the layer at one offset in each period.
PerLayer ReadPeriodic(ConfigReader& config, const Decoder& decoder,
                      const char* period_key, int64_t period_if_absent,
                      const char* offset_key, int64_t offset_if_absent) {
  const int64_t period = config.Integer(period_key, period_if_absent, {});
  const int64_t offset =
      config.Integer(offset_key, offset_if_absent, {.min = 0});
  if (offset >= period) {
    config.Refuse(offset_key, offset, " is not below ", period_key, " ",
                  period);
  }
  return decoder.Each([&](int64_t i) { return i % period == offset; });
}

}  // namespace

Architecture Jamba(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 65536, .hidden = 4096, .layers = 32, .positions = 262144},
      {.final_norm = "final_layernorm"});
  const Wiring wire = {.norm = RmsNorm(config, 1e-6),
                       .before_mlp = "pre_ff_layernorm"};
  const Sublayer attention =
      GroupedAttention::Read(config, decoder, {.heads = 32, .kv_heads = 8});
  const Sublayer mamba = Mamba::Read(config, decoder.hidden(), wire.norm);
  const GatedMlp dense = GatedMlp::Read(config, 14336).Named("feed_forward");
  const ConfigReader::Key count_key = {"num_local_experts", "num_experts"};
  const PerLayer attends = ReadPeriodic(config, decoder, "attn_layer_period", 8,
                                        "attn_layer_offset", 4);
  PerLayer routed = ReadPeriodic(config, decoder, "expert_layer_period", 2,
                                 "expert_layer_offset", 1);
  if (config.Size(count_key, 16) == 1) routed = decoder.All(0);
  const Sublayer experts = [&](BlockBuilder layer, Value x) {
    RoutedMlp mlp = {.dispatch = ReadBalancedDispatch(config, count_key, 16, 2),
                     .width = dense.width,
                     .glu = dense.glu,
                     .router = {},
                     .module = "feed_forward",
                     .router_name = "router"};
    mlp.dispatch.normalized = false;
    return mlp(layer, x);
  };
  decoder.Layers({attends, routed},
                 [&](BlockBuilder layer, Value x, int64_t i) {
                   return wire(layer, x, attends[i] ? attention : mamba,
                               routed[i] ? experts : dense);
                 });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
