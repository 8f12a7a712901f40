#include "core/model/families/qwen_vision.h"

#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/families/qwen.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/encoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

constexpr const char* kTower = "model.visual";

Encoder ReadEncoder(ConfigReader& vision, Encoder::Defaults defaults) {
  defaults.layers_key = "depth";
  defaults.heads_key = {"num_attention_heads", "num_heads"};
  Encoder encoder = Encoder::Read(vision, defaults);
  encoder.attention.packing = GroupedAttention::Packing::kInTurn;
  encoder.attention.names = {
      .module = "attn", .packed = "qkv", .output = "proj"};
  return encoder;
}

Value EmbedVideoPatches(ConfigReader& vision, BlockBuilder b, const Dim& hidden,
                        int64_t side_if_absent, bool bias) {
  const int64_t side = vision.Size("patch_size", side_if_absent);
  return EmbedPatches(b, "patch_embed.proj",
                      {vision.Size("in_channels", 3),
                       vision.Size("temporal_patch_size", 2), side, side},
                      hidden, bias);
}

Stack Blocks(ConfigReader& vision, const Encoder& encoder, const Norm& norm,
             const Sublayer& mlp) {
  const Wiring wire = {.norm = norm,
                       .before_mixer = "norm1",
                       .before_mlp = "norm2",
                       .order = Wiring::Order::kNormsFirst};
  return WriteUniformStack(vision, absl::StrCat(kTower, ".blocks"),
                           encoder.layers, encoder.hidden,
                           wire.Around(encoder.attention, mlp));
}

// Joins a square of patches into one token of the text.
struct Merger {
  void operator()(ConfigReader& vision, BlockBuilder b, Value x) const {
    const int64_t side = vision.Size("spatial_merge_size", 2);
    const Dim joined(DimName::kOther, side * side, b.FeaturesOf(x).size());
    x = normalizes_joined ? b.Normalize(norm_name, b.View(x, joined), norm)
                          : b.View(b.Normalize(norm_name, x, norm), joined);
    x = b.Apply(Elementwise::Function::kGelu,
                b.Project(up_name, x, joined, {.bias = true}));
    b.Project(down_name, x,
              {DimName::kEmbed, vision.Size("out_hidden_size", 3584)},
              {.bias = true});
  }

  Norm norm;
  bool normalizes_joined = false;
  const char* norm_name = "norm";
  const char* up_name = "linear_fc1";
  const char* down_name = "linear_fc2";
};

Tower Qwen25Vision(ConfigReader vision) {
  const Encoder encoder = ReadEncoder(vision, {.hidden = 3584,
                                               .layers = 32,
                                               .heads = 16,
                                               .width = 3420,
                                               .activation = "silu"});
  constexpr Norm kNorm = {.epsilon = 1e-6};
  Tower tower;
  EmbedVideoPatches(vision, BlockBuilder(tower.before).In(kTower),
                    encoder.hidden, 14, /*bias=*/false);
  tower.layers = Blocks(
      vision, encoder, kNorm,
      GatedMlp{
          .width = encoder.width, .glu = {encoder.activation}, .bias = true});
  BlockBuilder b = BlockBuilder(tower.after).In(kTower);
  Merger{.norm = kNorm,
         .norm_name = "ln_q",
         .up_name = "mlp.0",
         .down_name = "mlp.2"}(vision, b.In("merger"), b.Input(encoder.hidden));
  return tower;
}

// With `deepstack`, some layers' outputs have mergers of their own.
Tower Qwen3Vision(ConfigReader vision, bool deepstack) {
  constexpr int64_t kMaxMergers = 64;  // Released models have 3.
  const Encoder encoder =
      ReadEncoder(vision, {.hidden = 1152,
                           .layers = 27,
                           .heads = 16,
                           .width = 4304,
                           .activation = "gelu_pytorch_tanh"});
  const Norm norm = LayerNorm(1e-6);
  Tower tower;
  BlockBuilder b = BlockBuilder(tower.before).In(kTower);
  Value x = EmbedVideoPatches(vision, b, encoder.hidden, 16, /*bias=*/true);
  b.Add(x, b.Embed("pos_embed",
                   {DimName::kPosition,
                    vision.Size("num_position_embeddings", 2304)},
                   encoder.hidden));
  tower.layers =
      Blocks(vision, encoder, norm, encoder.Mlp("linear_fc1", "linear_fc2"));

  b = BlockBuilder(tower.after).In(kTower);
  x = b.Input(encoder.hidden);
  Merger{norm}(vision, b.In("merger"), x);
  if (!deepstack) return tower;
  const std::optional<std::vector<int64_t>> taps =
      vision.Integers("deepstack_visual_indexes");
  const int64_t count = taps ? std::ssize(*taps) : 3;
  if (count > kMaxMergers) {
    vision.Refuse("deepstack_visual_indexes", "lists over ", kMaxMergers,
                  " layers");
    return tower;
  }
  for (int64_t i = 0; i < count; ++i) {
    Merger{.norm = norm, .normalizes_joined = true}(
        vision, b.In(absl::StrCat("deepstack_merger_list.", i)), x);
  }
  return tower;
}

Architecture WithQwen3Vision(ConfigReader& config,
                             Architecture (*read_text)(ConfigReader&),
                             bool deepstack) {
  ConfigReader text = config.Nested("text_config");
  Architecture model = read_text(text);
  return WithTowers(config, std::move(model),
                    {Qwen3Vision(config.Nested("vision_config"), deepstack)},
                    /*tied_if_absent=*/false);
}

}  // namespace

Architecture Qwen25Vl(ConfigReader& config) {
  // Its first checkpoints have the text's keys at the top.
  ConfigReader text =
      config.Has("text_config") ? config.Nested("text_config") : config;
  Architecture model = Qwen25VlText(text);
  const bool text_is_tied = model.tied;
  model = WithTowers(config, std::move(model),
                     {Qwen25Vision(config.Nested("vision_config"))},
                     /*tied_if_absent=*/false);
  model.tied |= text_is_tied;
  return model;
}

Architecture Qwen3Vl(ConfigReader& config) {
  return WithQwen3Vision(config, Qwen3VlText, /*deepstack=*/true);
}

Architecture Qwen3VlMoe(ConfigReader& config) {
  return WithQwen3Vision(config, Qwen3VlMoeText, /*deepstack=*/true);
}

Architecture Qwen35(ConfigReader& config) {
  return WithQwen3Vision(config, Qwen35Text, /*deepstack=*/false);
}

Architecture Qwen35Moe(ConfigReader& config) {
  return WithQwen3Vision(config, Qwen35MoeText, /*deepstack=*/false);
}

}  // namespace meshplan::model
