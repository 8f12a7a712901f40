#include "core/model/families/kimi.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/text.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/families/deepseek.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/deepseek_experts.h"
#include "core/model/modules/delta_net.h"
#include "core/model/modules/encoder.h"
#include "core/model/modules/latent_attention.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

// Kimi Delta Attention: DeltaNet with a decay for each channel.
Value DeltaAttention(ConfigReader& config, BlockBuilder layer, Value x,
                     double epsilon) {
  using Function = Elementwise::Function;
  ConfigReader legacy = config.Nested("linear_attn_config");
  const auto size = [&](const char* legacy_key, const char* key,
                        int64_t if_absent) {
    return legacy.Has(legacy_key) ? legacy.Size(legacy_key, 0)
                                  : config.Size(key, if_absent);
  };
  const Dim heads(DimName::kHeads, size("num_heads", "linear_num_heads", 32),
                  size("head_dim", "linear_head_dim", 128));
  const DeltaNet net = {
      heads,
      heads,
      size("short_conv_kernel_size", "linear_conv_kernel_dim", 4),
      epsilon,
      "o_norm",
      Function::kSigmoid};
  const Dim narrow(DimName::kLatent, heads.unit());

  BlockBuilder b = layer.In("self_attn", Role::kMixer);
  const Value qkv = net.ProjectApart(b, x);
  BlockBuilder forget = b.In("forget_gate");
  Value decay =
      forget.Project("f_b_proj", forget.Project("f_a_proj", x, narrow), heads);
  decay = forget.Apply(Function::kSoftplus, forget.Cast(decay, true));
  forget.Own("dt_bias", {heads});
  forget.Own("A_log", {Dim(), Dim(), net.rates(), Dim()});
  forget.Order({"dt_bias", "A_log"});
  const Value step = b.Project("b_proj", x, net.rates());
  const Value gate =
      b.Project("g_b_proj", b.Project("g_a_proj", x, narrow), heads);
  const Value y = net(b, qkv, step, decay, gate);
  b.Order({"q_proj", "k_proj", "v_proj", "conv1d"});
  return b.Project("o_proj", y, b.FeaturesOf(x));
}

PerLayer ReadRecurrentLayers(ConfigReader& config, const Decoder& decoder) {
  ConfigReader legacy = config.Nested("linear_attn_config");
  std::optional<std::vector<int64_t>> listed = legacy.Integers("kda_layers");
  if (!listed || !legacy.Has("full_attn_layers")) {
    return decoder.Recurs(
        decoder.Each([](int64_t i) { return i == 0 || i % 4 != 0; }));
  }
  for (int64_t& layer : *listed) --layer;  // They count from 1.
  return decoder.Recurs(decoder.Among(*listed));
}

Tower MoonVit(ConfigReader& config, const Dim& text_hidden) {
  ConfigReader vision = config.Nested("vision_config");
  auto encoder = Encoder::Read(vision, {.hidden = 1152,
                                        .layers = 27,
                                        .heads = 16,
                                        .width = 4304,
                                        .activation = "gelu_pytorch_tanh"});
  encoder.attention.names = {.module = "attn", .output = "proj"};
  const Dim& hidden = encoder.hidden;
  const Wiring wire = {
      .norm = LayerNorm(1e-5), .before_mixer = "norm1", .before_mlp = "norm2"};
  const int64_t patch = vision.Size("patch_size", 14);
  Tower tower;
  BlockBuilder b =
      BlockBuilder(tower.before).In("model.vision_tower.patch_embed");
  b.Apply(Elementwise::Function::kShift,
          EmbedPatches(b, "proj", {3, patch, patch}, hidden, /*bias=*/true));
  b.In("pos_emb").Own("position_embeddings",
                      {{DimName::kPosition, vision.Size("pos_emb_height", 64)},
                       {DimName::kOther, vision.Size("pos_emb_width", 64)},
                       hidden});
  tower.layers =
      WriteUniformStack(vision, "model.vision_tower.layers", encoder.layers,
                        hidden, [&](BlockBuilder layer, Value x) {
                          x = wire(layer, x, encoder.attention, encoder.Mlp());
                          layer.Order({"norm1", "norm2", "attn.proj"});
                          return x;
                        });

  std::vector<int64_t> merge =
      vision.Integers("merge_kernel_size").value_or(std::vector<int64_t>{2, 2});
  if (merge.size() != 2 || merge[0] < 1 || merge[1] < 1) {
    vision.Refuse("merge_kernel_size", "is not two sizes");
    merge = {1, 1};
  }
  const Dim joined(DimName::kOther, merge[0] * merge[1], hidden.size());
  b = BlockBuilder(tower.after).In("model");
  Value x =
      b.Normalize("vision_tower.final_layernorm", b.Input(hidden), wire.norm);
  b = b.In("mm_projector");
  x = b.Normalize(
      "pre_norm", x, wire.norm,
      Dim(DimName::kEmbed, config.Size("projection_hidden_size", 1152)));
  x = b.Apply(Elementwise::Function::kGelu,
              b.Project("in_proj", b.View(x, joined), joined, {.bias = true}));
  b.Project("out_proj", x, text_hidden, {.bias = true});
  return tower;
}

}  // namespace

Architecture KimiK25(ConfigReader& config) {
  ConfigReader text = config.Nested("text_config");
  const std::string type = text.Text("model_type", "kimi_k2");
  if (type != "kimi_k2" && type != "deepseek_v3") {
    text.Refuse("model_type", Quote(type), " is not kimi_k2 or deepseek_v3");
  }
  Architecture model = DeepseekV3(text);
  Tower tower = MoonVit(config, model.hidden);
  model.order = {"model.vision_tower", "model.language_model"};
  return WithTowers(config, std::move(model), {std::move(tower)},
                    /*tied_if_absent=*/true);
}

Architecture KimiLinear(ConfigReader& config) {
  constexpr DeepseekExperts kExperts = {
      .experts = 256, .per_token = 8, .width = 1024, .scale = 2.446};
  const DeepseekExperts::Keys keys = {
      .experts = {"num_local_experts", "num_experts"},
      .per_token = {"num_experts_per_token", "num_experts_per_tok"},
      .shared = {"num_shared_experts", "n_shared_experts"},
      .normalized = {"moe_renormalize", "norm_topk_prob"},
      .groups = {"num_expert_group", "n_group"}};
  Decoder decoder(
      config,
      {.vocab = 163840,
       .hidden = 2304,
       .layers = 27,
       .positions = 1048576,
       .can_tie = false},
      {.positions_key = {"model_max_length", "max_position_embeddings"}});
  const Wiring wire = {RmsNorm(config, 1e-5)};
  const auto attention =
      LatentAttention::Read(config, {.heads = 32, .query_rank = 0});
  const Sublayer delta = [&](BlockBuilder layer, Value x) {
    return DeltaAttention(config, layer, x, wire.norm.epsilon);
  };
  const PerLayer recurs = ReadRecurrentLayers(config, decoder);
  const PerLayer routed = decoder.Routes(AfterDenseLayers(config, decoder, 1));
  decoder.Layers({recurs, routed}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, recurs[i] ? delta : attention,
                kExperts.OrDense(config, routed[i], 9216, keys));
  });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
