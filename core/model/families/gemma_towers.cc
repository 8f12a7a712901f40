#include "core/model/families/gemma_towers.h"

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/families/gemma.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/convolution.h"
#include "core/model/modules/encoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

using Function = Elementwise::Function;

// SigLIP's head, which pools the patches by attention to a learned probe.
void PoolByProbe(BlockBuilder b, Value x, const Encoder& encoder,
                 const Norm& norm) {
  const Dim& hidden = encoder.hidden;
  const Dim packed(DimName::kOther, 3, hidden.size());
  x = b.Apply(Function::kShift, x);
  b.Own("probe", {Dim(), Dim(), hidden});
  x = b.Append(Linear{.bias = true, .module = false}, {x}, packed);
  b.In("attention").Own("in_proj_weight", {packed, hidden});
  b.In("attention").Own("in_proj_bias", {packed});
  x = b.Project("attention.out_proj", b.View(x, hidden), hidden,
                {.bias = true});
  encoder.Mlp()(b, b.Normalize("layernorm", x, norm));
}

Tower Siglip(ConfigReader vision, const Dim& text_hidden) {
  auto encoder = Encoder::Read(vision, {.hidden = 768,
                                        .layers = 12,
                                        .heads = 12,
                                        .width = 3072,
                                        .activation = "gelu_pytorch_tanh"});
  encoder.attention.names.output = "out_proj";
  encoder.attention.queries_last = true;
  const Dim& hidden = encoder.hidden;
  const Wiring wire = {.norm = LayerNorm(vision.Number("layer_norm_eps", 1e-6)),
                       .before_mixer = "layer_norm1",
                       .before_mlp = "layer_norm2",
                       .order = Wiring::Order::kAsRun};
  const int64_t patch = vision.Size("patch_size", 16);
  const int64_t side = vision.Size("image_size", 224) / patch;
  Tower tower;
  BlockBuilder b =
      BlockBuilder(tower.before).In("model.vision_tower.embeddings");
  Value x = EmbedPatches(b, "patch_embedding",
                         {vision.Size("num_channels", 3), patch, patch}, hidden,
                         /*bias=*/true);
  b.Add(x, b.Embed("position_embedding", {DimName::kPosition, side * side},
                   hidden));
  tower.layers = WriteUniformStack(
      vision, "model.vision_tower.encoder.layers", encoder.layers, hidden,
      wire.Around(encoder.attention, encoder.Mlp()));

  b = BlockBuilder(tower.after).In("model");
  x = b.Normalize("vision_tower.post_layernorm", b.Input(hidden), wire.norm);
  if (vision.Switch("vision_use_head", true)) {
    PoolByProbe(b.In("vision_tower.head"), x, encoder, wire.norm);
  }
  b = b.In("multi_modal_projector");
  x = b.Normalize("mm_soft_emb_norm", x, {.epsilon = wire.norm.epsilon});
  b.Append(Linear{.transposed = true, .module = false}, {x}, text_hidden);
  b.Own("mm_input_projection_weight", {hidden, text_hidden});
  b.Order({"mm_input_projection_weight"});
  return tower;
}

// Gemma 4's towers wrap each projection in a module that may clip it.
Value Clippable(BlockBuilder b, std::string_view name, Value x,
                const Dim& out) {
  return b.In(name).Project("linear", x, out);
}

Tower Gemma4Vision(ConfigReader vision, const Dim& text_hidden) {
  const Dim hidden(DimName::kEmbed, vision.Size("hidden_size", 768));
  const Dim head(DimName::kHeadDim, vision.Size("head_dim", 64));
  const Dim queries(DimName::kHeads, vision.Size("num_attention_heads", 12),
                    head.size());
  const Dim keys(DimName::kKvHeads, vision.Size("num_key_value_heads", 12),
                 head.size());
  const Norm norm = Float32RmsNorm(vision, 1e-6);
  const int64_t patch = vision.Size("patch_size", 16);
  Tower tower;
  BlockBuilder before =
      BlockBuilder(tower.before).In("model.vision_tower.patch_embedder");
  before.Apply(Function::kShift,
               before.Project("input_proj",
                              before.Input({DimName::kOther, 3, patch * patch}),
                              hidden));
  before.Own(
      "position_embedding_table",
      {{DimName::kOther, 2},
       {DimName::kPosition, vision.Size("position_embedding_size", 10240)},
       hidden});
  before.Order({"position_embedding_table"});

  const auto attention = [&](BlockBuilder layer, Value x) {
    BlockBuilder b = layer.In("self_attn", Role::kMixer);
    x = b.Append(
        Attention{.causal = false},
        {b.Normalize("q_norm", Clippable(b, "q_proj", x, queries), norm, head),
         b.Normalize("k_norm", Clippable(b, "k_proj", x, keys), norm, head),
         Clippable(b, "v_proj", x, keys)},
        queries);
    x = Clippable(b, "o_proj", x, hidden);
    b.Order({"q_proj", "k_proj", "v_proj", "o_proj"});
    return x;
  };
  const GatedMlp mlp = {
      .width = vision.Size("intermediate_size", 3072),
      .glu = {ReadActivation(vision, "hidden_activation", "gelu_pytorch_tanh")},
      .names = {"mlp", "gate_proj.linear", "up_proj.linear",
                "down_proj.linear"}};
  tower.layers = WriteUniformStack(
      vision, "model.vision_tower.encoder.layers",
      vision.Size("num_hidden_layers", 16, {.max = kMaxLayers}), hidden,
      Wiring::Sandwich(norm).Around(attention, mlp));
  BlockBuilder after(tower.after);
  after.Project("model.embed_vision.embedding_projection", after.Input(hidden),
                text_hidden);
  return tower;
}

// A Conformer's layer: attention and a convolution between two MLPs.
Value ConformerLayer(ConfigReader& audio, BlockBuilder layer, Value x,
                     const Norm& norm) {
  const Dim hidden = layer.FeaturesOf(x);
  const Dim heads =
      GroupedAttention::ReadEven(audio, hidden, "num_attention_heads", 8)
          .queries;
  const Function activation = ReadActivation(audio);
  const auto feed_forward = [&](const char* name) {
    BlockBuilder b = layer.In(name);
    const PlainMlp mlp = {4 * hidden.size(),    activation,           {},
                          "ffw_layer_1.linear", "ffw_layer_2.linear", ""};
    x = b.Add(
        x, b.Normalize("post_layer_norm",
                       mlp(b, b.Normalize("pre_layer_norm", x, norm)), norm));
    b.Order({"ffw_layer_1", "ffw_layer_2"});
  };
  feed_forward("feed_forward1");

  Value y = layer.Normalize("norm_pre_attn", x, norm);
  BlockBuilder b = layer.In("self_attn", Role::kMixer);
  const Value q = Clippable(b, "q_proj", y, heads);
  const Value k = Clippable(b, "k_proj", y, heads);
  const Value v = Clippable(b, "v_proj", y, heads);
  y = b.Append(Attention{.causal = false},
               {q, b.Add(k, b.Project("relative_k_proj", y, heads)), v}, heads);
  b.Own("per_dim_scale", {{DimName::kHeadDim, heads.unit()}});
  y = Clippable(b, "post", y, hidden);
  b.Order({"per_dim_scale", "q_proj", "k_proj", "v_proj", "post"});
  x = layer.Add(x, layer.Normalize("norm_post_attn", y, norm));

  b = layer.In("lconv1d", Role::kMixer);
  y = Clippable(b, "linear_start", b.Normalize("pre_layer_norm", x, norm),
                Dim::Pack({hidden, hidden}));
  y = Convolve(b, "depthwise_conv1d", b.View(y, hidden),
               {audio.Size("conv_kernel_size", 5)}, /*bias=*/false);
  x = layer.Add(
      x, Clippable(b, "linear_end",
                   b.Apply(activation, b.Normalize("conv_norm", y, norm)),
                   hidden));
  b.Order({"linear_start", "linear_end", "depthwise_conv1d"});

  feed_forward("feed_forward2");
  x = layer.Normalize("norm_out", x, norm);
  layer.Order({"feed_forward1", "feed_forward2", "self_attn", "lconv1d"});
  return x;
}

Tower Gemma4Audio(ConfigReader audio, const Dim& text_hidden) {
  const Dim hidden(DimName::kEmbed, audio.Size("hidden_size", 1024));
  const Norm norm = Float32RmsNorm(audio, 1e-6);
  std::vector<int64_t> channels = audio.Integers("subsampling_conv_channels")
                                      .value_or(std::vector<int64_t>{128, 32});
  if (channels.size() != 2 || channels[0] < 4 || channels[1] < 1) {
    audio.Refuse("subsampling_conv_channels",
                 "is not two sizes, the first from 4");
    channels = {4, 1};
  }
  Tower tower;
  BlockBuilder b = BlockBuilder(tower.before)
                       .In("model.audio_tower.subsample_conv_projection");
  const auto subsample = [&](BlockBuilder layer, int64_t in, int64_t out) {
    return layer.Normalize("norm",
                           EmbedPatches(layer, "conv", {in, 3, 3},
                                        {DimName::kOther, out}, /*bias=*/false),
                           LayerNorm(norm.epsilon, /*bias=*/false));
  };
  subsample(b.In("layer0"), 1, channels[0]);
  const Value x = subsample(b.In("layer1"), channels[0], channels[1]);
  b.Project("input_proj_linear",
            b.Copy({x}, {DimName::kOther, channels[0] / 4, channels[1]}),
            hidden);
  tower.layers = WriteUniformStack(
      audio, "model.audio_tower.layers",
      audio.Size("num_hidden_layers", 12, {.max = kMaxLayers}), hidden,
      [&](BlockBuilder layer, Value y) {
        return ConformerLayer(audio, layer, y, norm);
      });
  b = BlockBuilder(tower.after).In("model");
  b.Project("embed_audio.embedding_projection",
            b.Project("audio_tower.output_proj", b.Input(hidden),
                      {DimName::kOther, audio.Size("output_proj_dims", 1536)},
                      {.bias = true}),
            text_hidden);
  return tower;
}

}  // namespace

Architecture Gemma3(ConfigReader& config) {
  ConfigReader text = config.Nested("text_config");
  Architecture model = Gemma3Text(text);

  Tower tower = Siglip(config.Nested("vision_config"), model.hidden);
  return WithTowers(config, std::move(model), {std::move(tower)},
                    /*tied_if_absent=*/true);
}

Architecture Gemma4(ConfigReader& config) {
  ConfigReader text = config.Nested("text_config");
  Architecture model = Gemma4Text(text);
  std::vector<Tower> towers;
  if (config.Has("vision_config")) {
    towers.push_back(
        Gemma4Vision(config.Nested("vision_config"), model.hidden));
  }
  if (config.Has("audio_config")) {
    towers.push_back(Gemma4Audio(config.Nested("audio_config"), model.hidden));
  }
  model.order = {
      "model.vision_tower",          "model.language_model.embed_tokens",
      "model.language_model.layers", "model.language_model.norm",
      "model.language_model",        "model.audio_tower"};
  return WithTowers(config, std::move(model), std::move(towers),
                    /*tied_if_absent=*/true);
}

}  // namespace meshplan::model
