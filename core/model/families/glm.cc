#include "core/model/families/glm.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/deepseek_experts.h"
#include "core/model/modules/latent_attention.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

// 1 for the layers that run an indexer; the others reuse its choice.
PerLayer ReadIndexedLayers(ConfigReader& config, const Decoder& decoder) {
  const int64_t period =
      std::max<int64_t>(config.Integer("index_topk_freq", 1, {.min = 0}), 1);
  const int64_t offset =
      config.Integer("index_skip_topk_offset", 2, {.min = 0});
  PerLayer full = decoder.Each([&](int64_t i) {
    return std::max<int64_t>(i - offset + 1, 0) % period == 0;
  });
  const bool listed = config.Has("indexer_types");
  if (listed || !config.IsText("index_topk_pattern")) {
    return decoder.Pattern(listed ? "indexer_types" : "index_topk_pattern",
                           {"shared", "full"}, full,
                           Decoder::Surplus::kDropped);
  }
  const std::string letters = config.Text("index_topk_pattern");
  if (std::ssize(letters) < decoder.layer_count() ||
      letters.find_first_not_of("FS") != std::string::npos) {
    config.Refuse("index_topk_pattern", "is not an F or an S for each layer");
    return full;
  }
  return decoder.Each([&](int64_t i) { return letters[i] == 'F'; });
}

}  // namespace

Architecture Glm4(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 151552, .hidden = 4096, .layers = 40, .positions = 131072});
  const Wiring wire = {.norm = RmsNorm(config, 1.5625e-7),
                       .after_mixer = "post_self_attn_layernorm",
                       .after_mlp = "post_mlp_layernorm"};
  auto attention = GroupedAttention::Read(
      config, decoder, {.heads = 32, .kv_heads = 2, .head_dim = 128});
  attention.qkv_bias = config.Switch("attention_bias", true);
  Rotary rotary = ReadPartialRotary(config, decoder, 0.5);
  rotary.interleaved = true;
  attention.SetPartialRotary(rotary);
  auto mlp = GatedMlp::Read(config, 13696);
  mlp.names = GatedMlp::kFused;
  decoder.Layers([&](BlockBuilder layer, Value x) {
    x = wire(layer, x, attention, mlp);
    layer.Order({"self_attn", "mlp", wire.before_mixer, wire.before_mlp});
    return x;
  });
  return std::move(decoder).Finish(wire.norm);
}

Architecture Glm4Moe(ConfigReader& config) {
  constexpr DeepseekExperts kExperts = {
      .experts = 128, .per_token = 8, .width = 1408, .modules = true};
  Decoder decoder(
      config,
      {.vocab = 151552, .hidden = 4096, .layers = 46, .positions = 131072});
  const Wiring wire = {RmsNorm(config, 1e-5)};
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 96, .kv_heads = 8});
  attention.qkv_bias = config.Switch("attention_bias");
  attention.SetPartialRotary(ReadPartialRotary(config, decoder, 0.5));
  if (config.Switch("use_qk_norm")) attention.qk_norm = wire.norm;
  const PerLayer routed = AfterDenseLayers(config, decoder, 1);
  decoder.Layers({routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, attention,
                kExperts.OrDense(config, routed[i], 10944));
  });
  return std::move(decoder).Finish(wire.norm);
}

Architecture Glm4MoeLite(ConfigReader& config) {
  constexpr DeepseekExperts kExperts = {.experts = 64,
                                        .per_token = 4,
                                        .width = 1536,
                                        .scale = 1.8,
                                        .modules = true};
  Decoder decoder(
      config,
      {.vocab = 154880, .hidden = 2048, .layers = 47, .positions = 202752});
  const Wiring wire = {RmsNorm(config, 1e-5)};
  auto attention = LatentAttention::Read(
      config,
      {.heads = 20, .query_rank = 768, .plain_dim = 192, .value_dim = 256},
      {"head_dim", "qk_rope_head_dim"});
  attention.ReadPositions(config, decoder,
                          config.Switch("rope_interleave", true));
  const PerLayer routed = decoder.Routes(decoder.From(1));
  decoder.Layers({routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, attention,
                kExperts.OrDense(config, routed[i], 10240));
  });
  return std::move(decoder).Finish(wire.norm);
}

Architecture GlmMoeDsa(ConfigReader& config) {
  constexpr DeepseekExperts kExperts = {.experts = 256,
                                        .per_token = 8,
                                        .width = 2048,
                                        .scale = 2.5,
                                        .modules = true};
  Decoder decoder(
      config,
      {.vocab = 154880, .hidden = 6144, .layers = 78, .positions = 202752});
  const Wiring wire = {RmsNorm(config, 1e-5)};
  auto picking = LatentAttention::Read(
      config,
      {.heads = 64, .query_rank = 2048, .plain_dim = 192, .value_dim = 256});
  picking.ReadPositions(config, decoder, /*interleaved=*/true);
  picking.ReadIndexer(config, 32, /*interleaved=*/true);
  LatentAttention reusing = picking;
  reusing.indexer.reset();
  const PerLayer picks = ReadIndexedLayers(config, decoder);
  const PerLayer routed = decoder.Routes(AfterDenseLayers(config, decoder, 3));
  decoder.Layers({picks, routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(
        layer, x, picks[i] ? picking : reusing,
        kExperts.OrDense(config, routed[i], 12288,
                         {.experts = {"num_local_experts", "num_experts",
                                      "n_routed_experts"}}));
  });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
