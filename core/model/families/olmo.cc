#include "core/model/families/olmo.h"

#include <cstdint>
#include <utility>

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

constexpr Decoder::Defaults kSizes = {
    .vocab = 50304, .hidden = 4096, .layers = 32, .positions = 2048};
constexpr int64_t kWidth = 11008;

GroupedAttention ReadAttention(ConfigReader& config, const Decoder& decoder,
                               int64_t heads, const Norm& norm) {
  auto attention = GroupedAttention::Read(config, decoder, {.heads = heads});
  attention.SetBias(config.Switch("attention_bias"));
  attention.qk_norm = norm;
  attention.norm_span = GroupedAttention::NormSpan::kAllHeads;
  attention.rotary = ReadRotary(config, decoder);
  return attention;
}

// Each part's output is normalised, and not its input.
Wiring NormsAfter(const Norm& norm) {
  Wiring wire = Wiring::Sandwich(norm);
  wire.before_mixer = wire.before_mlp = nullptr;
  return wire;
}

Value LinearAttention(ConfigReader& config, BlockBuilder layer, Value x,
                      int64_t heads) {
  BlockBuilder b = layer.In("linear_attn", Role::kMixer);
  const Dim hidden = b.FeaturesOf(x);
  const int64_t key_dim = config.DerivedSize(
      "linear_key_head_dim",
      3 * hidden.size() /
          (4 * config.DerivedSize("linear_num_key_heads", heads)));
  DeltaNet net =
      DeltaNet::Read(config, {heads, heads, key_dim, 2 * key_dim}, 1e-5);
  net.norm_name = "o_norm";
  const Value qkv = net.ProjectApart(b, x);
  const Value decay = net.Decay(b, b.Project("a_proj", x, net.rates()));
  const Value step = b.Project("b_proj", x, net.rates());
  const Value y = b.Project(
      "o_proj", net(b, qkv, step, decay, b.Project("g_proj", x, net.values)),
      hidden);
  b.Order({"A_log", "dt_bias"});
  b.PutLast("conv1d");
  b.PutLast("o_norm");
  return y;
}

}  // namespace

Architecture Olmo2(ConfigReader& config) {
  Decoder decoder(config, kSizes);
  const Wiring wire = NormsAfter(Float32RmsNorm(config, 1e-5));
  const GroupedAttention attention =
      ReadAttention(config, decoder, 32, wire.norm);
  decoder.Layers(wire.Around(attention, GatedMlp::Read(config, kWidth)));
  return std::move(decoder).Finish(wire.norm);
}

Architecture Olmo3(ConfigReader& config) {
  Decoder decoder(config, kSizes);
  const Wiring wire = NormsAfter(Float32RmsNorm(config, 1e-5));
  GroupedAttention attention = ReadAttention(config, decoder, 32, wire.norm);
  const int64_t window = ReadWindow(config, 4096);
  const PerLayer slides = decoder.Slides(decoder.AllButEvery(4));
  decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t i) {
    attention.rotary = ReadLayerRotary(config, decoder, slides[i], 5e5);
    return wire(layer, x, attention.WithWindow(slides[i] * window),
                GatedMlp::Read(config, kWidth));
  });
  return std::move(decoder).Finish(wire.norm);
}

Architecture OlmoHybrid(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 100352, .hidden = 3840, .layers = 32, .positions = 65536});
  const Norm norm = Float32RmsNorm(config, 1e-6);
  GroupedAttention attention = ReadAttention(config, decoder, 30, norm);
  // A null `rope_theta` turns the positions off.
  if (attention.rotary && attention.rotary->theta == 0) {
    attention.rotary.reset();
  }
  const auto mlp = GatedMlp::Read(config, kWidth);
  PerLayer recurs = decoder.AllButEvery(4);
  if (decoder.layer_count() < 4) recurs.back() = 0;
  recurs = decoder.Recurs(recurs);
  decoder.Layers({recurs}, [&](BlockBuilder layer, Value x, int64_t i) {
    if (!recurs[i]) return NormsAfter(norm)(layer, x, attention, mlp);
    x = Wiring{norm}(
        layer, x,
        [&](BlockBuilder b, Value y) {
          return LinearAttention(config, b, y, attention.queries.count());
        },
        mlp);
    layer.PutLast("linear_attn");
    return x;
  });
  return std::move(decoder).Finish(norm);
}

Architecture Olmoe(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 50304, .hidden = 2048, .layers = 16, .positions = 4096});
  const Wiring wire = {RmsNorm(config, 1e-5)};
  GroupedAttention attention = ReadAttention(config, decoder, 16, wire.norm);
  attention.clip = config.Number("clip_qkv", 0);
  RoutedMlp experts = {
      ReadDispatch(config, {"num_local_experts", "num_experts"}, 64, 8),
      config.Size("intermediate_size", 2048),
      {ReadActivation(config)}};
  experts.experts.module = true;
  experts.dispatch.normalized = config.Switch("norm_topk_prob");
  experts.dispatch.balancing_loss = config.Number("router_aux_loss_coef", 0.01);
  decoder.Layers(wire.Around(attention, experts));
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
