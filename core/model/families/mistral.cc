#include "core/model/families/mistral.h"

#include <cstdint>
#include <iterator>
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
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/encoder.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

constexpr Decoder::Defaults kSizes = {
    .vocab = 32000, .hidden = 4096, .layers = 32, .positions = 131072};
constexpr GroupedAttention::Defaults kHeads = {.heads = 32, .kv_heads = 8};
constexpr GroupedAttention::Defaults kFixedHeads = {
    .heads = 32, .kv_heads = 8, .head_dim = 128};
constexpr int64_t kWidth = 14336;

struct DenseDefaults {
  Decoder::Defaults sizes = kSizes;
  GroupedAttention::Defaults heads = kHeads;
  int64_t width = kWidth;
  double epsilon = 1e-6;
  int64_t window = 0;
  double theta = 1e4;
  std::optional<Rotary> without_parameters = {};
};

Architecture Dense(ConfigReader& config, const DenseDefaults& defaults) {
  Decoder decoder(config, defaults.sizes);
  const Wiring wire = {RmsNorm(config, defaults.epsilon)};
  auto attention = GroupedAttention::Read(config, decoder, defaults.heads);
  attention.rotary = ReadRotary(config, decoder, defaults.theta);
  if (defaults.without_parameters && RopeParameters(config).key_count() == 0) {
    attention.rotary = defaults.without_parameters;
  }
  const int64_t window = ReadWindow(config, defaults.window);
  // transformers takes a config with `layer_types` for a Ministral.
  const PerLayer slides = decoder.Slides(decoder.All(1));
  const auto mlp = GatedMlp::Read(config, defaults.width);
  decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, attention.WithWindow(slides[i] * window), mlp);
  });
  return std::move(decoder).Finish(wire.norm);
}

Tower Pixtral(ConfigReader& config, const Dim& text_hidden) {
  ConfigReader vision = config.Nested("vision_config");
  if (const std::string type = vision.Text("model_type", "pixtral");
      type != "pixtral") {
    vision.Refuse("model_type", Quote(type), " is not pixtral");
  }
  auto encoder = Encoder::Read(vision, {.hidden = 1024,
                                        .layers = 24,
                                        .heads = 16,
                                        .width = 4096,
                                        .activation = "gelu"});
  encoder.attention.SetBias(false);
  encoder.attention.names.module = "attention";
  encoder.attention.queries_last = true;
  const Dim& hidden = encoder.hidden;
  const Wiring wire = {.norm = {.epsilon = 1e-5},
                       .before_mixer = "attention_norm",
                       .before_mlp = "ffn_norm"};
  const int64_t patch =
      vision.Size("patch_size", config.Has("vision_config") ? 16 : 14);
  Tower tower;
  BlockBuilder b = BlockBuilder(tower.before).In("model.vision_tower");
  b.Normalize("ln_pre",
              EmbedPatches(b, "patch_conv",
                           {vision.Size("num_channels", 3), patch, patch},
                           hidden, /*bias=*/false),
              wire.norm);
  tower.layers = WriteUniformStack(
      vision, "model.vision_tower.transformer.layers", encoder.layers, hidden,
      [&](BlockBuilder layer, Value x) {
        x = wire(layer, x, encoder.attention,
                 GatedMlp{encoder.width, {encoder.activation}}.Named(
                     "feed_forward"));
        layer.Order({"attention_norm", "feed_forward"});
        return x;
      });

  const int64_t merge = config.Size("spatial_merge_size", 2);
  const int64_t features =
      config.IsList("vision_feature_layer")
          ? std::ssize(config.Integers("vision_feature_layer")
                           .value_or(std::vector<int64_t>()))
          : 1;
  if (features == 0) config.Refuse("vision_feature_layer", "lists no layer");
  const Linear linear = {.bias = config.Switch("multimodal_projector_bias")};
  b = BlockBuilder(tower.after).In("model.multi_modal_projector");
  Value x = b.Normalize("norm", b.Input(hidden), wire.norm);
  x = b.Project("patch_merger.merging_layer",
                b.Copy({x}, {DimName::kOther, merge * merge, hidden.size()}),
                hidden);
  x = b.Project("linear_1",
                b.View(x, {DimName::kOther, features, hidden.size()}),
                text_hidden, linear);
  b.Project("linear_2",
            b.Apply(ReadActivation(config, "projector_hidden_act", "gelu"), x),
            text_hidden, linear);
  return tower;
}

}  // namespace

Architecture Mistral(ConfigReader& config) {
  return Dense(config, {.window = 4096});
}

Architecture Ministral3(ConfigReader& config) {
  return Dense(config,
               {.sizes = {.vocab = 131072,
                          .hidden = 4096,
                          .layers = 34,
                          .positions = 262144},
                .heads = kFixedHeads,
                .epsilon = 1e-5,
                .without_parameters = Rotary{.theta = 1e6,
                                             .type = "yarn",
                                             .factor = 16,
                                             .original_positions = 16384,
                                             .mscale = 1,
                                             .mscale_all_dim = 1}});
}

Architecture Mistral3(ConfigReader& config) {
  ConfigReader text = config.Nested("text_config");
  const std::string type = text.Text("model_type", "mistral");
  if (type != "mistral" && type != "ministral3") {
    text.Refuse("model_type", Quote(type), " is not mistral or ministral3");
  }
  Architecture model;
  if (config.Has("text_config")) {
    model = type == "mistral" ? Mistral(text) : Ministral3(text);
  } else {
    model = Dense(text, {.sizes = {.vocab = 131072,
                                   .hidden = 5120,
                                   .layers = 40,
                                   .positions = 131072},
                         .heads = kFixedHeads,
                         .width = 32768,
                         .epsilon = 1e-5,
                         .theta = 1e9});
  }
  Tower tower = Pixtral(config, model.hidden);
  return WithTowers(config, std::move(model), {std::move(tower)},
                    /*tied_if_absent=*/true);
}

Architecture Mixtral(ConfigReader& config) {
  Decoder decoder(config, kSizes);
  const Wiring wire = {RmsNorm(config, 1e-5)};
  auto attention = GroupedAttention::Read(config, decoder, kHeads)
                       .WithWindow(ReadWindow(config, 0));
  attention.rotary = ReadRotary(config, decoder, 1e6);
  RoutedMlp experts = {
      ReadBalancedDispatch(config, {"num_experts", "num_local_experts"}, 8, 2),
      config.Size("intermediate_size", kWidth),
      {ReadActivation(config)}};
  experts.dispatch.jitter = config.Number("router_jitter_noise", 0);
  experts.experts.module = true;
  decoder.Layers(wire.Around(attention, experts));
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
