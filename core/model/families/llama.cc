#include "core/model/families/llama.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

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

GroupedAttention ReadAttention(ConfigReader& config, const Decoder& decoder,
                               const GroupedAttention::Defaults& heads,
                               double theta) {
  auto attention = GroupedAttention::Read(config, decoder, heads);
  attention.SetBias(config.Switch("attention_bias"));
  attention.rotary = ReadRotary(config, decoder, theta);
  return attention;
}

GatedMlp ReadMlp(ConfigReader& config) {
  auto mlp = GatedMlp::Read(config, 11008);
  mlp.bias = config.Switch("mlp_bias");
  return mlp;
}

RoutedMlp ReadLlama4Experts(ConfigReader& config) {
  const auto expert = GatedMlp::Read(config, 8192);
  RoutedMlp mlp = {
      .dispatch = ReadBalancedDispatch(config, "num_local_experts", 16, 1),
      .width = expert.width,
      .glu = expert.glu,
      .router = {},
      .experts = {.transposed = true, .module = false},
      .shared = expert.Shared("shared_expert"),
      .module = "feed_forward",
      .router_name = "router",
      .experts_first = true};
  mlp.dispatch.score = Dispatch::Score::kSigmoid;
  mlp.dispatch.normalized = false;
  mlp.dispatch.weighs_inputs = mlp.dispatch.runs_all_experts = true;
  return mlp;
}

Tower Llama4Vision(ConfigReader vision, const Dim& text_hidden) {
  const auto encoder = Encoder::Read(vision, {.hidden = 768,
                                              .layers = 34,
                                              .heads = 16,
                                              .width = 5632,
                                              .activation = "gelu"});
  const Norm norm = LayerNorm(1e-5);
  const int64_t patch = vision.Size("patch_size", 14);
  const int64_t side = vision.Size("image_size", 448) / patch;
  const auto other = [&](const char* key, int64_t if_absent) {
    return Dim(DimName::kOther, vision.Size(key, if_absent));
  };
  Tower tower;
  BlockBuilder b = BlockBuilder(tower.before).In("vision_model");
  Value x = b.Project(
      "patch_embedding.linear",
      b.Input({DimName::kOther, vision.Size("num_channels", 3), patch * patch}),
      encoder.hidden);
  x = b.Apply(Elementwise::Function::kShift, x);
  b.Own("class_embedding", {encoder.hidden});
  b.Own("positional_embedding_vlm",
        {{DimName::kPosition, side * side + 1}, encoder.hidden});
  b.Normalize("layernorm_pre", x, norm);
  tower.layers = WriteUniformStack(
      vision, "vision_model.model.layers", encoder.layers, encoder.hidden,
      Wiring{norm}.Around(encoder.attention, encoder.Mlp()));

  // Each projection's input is a reshaping with a size of its own.
  BlockBuilder after(tower.after);
  b = after.In("vision_model");
  x = b.Normalize("layernorm_post", b.Input(encoder.hidden), norm);
  const Dim adapted = other("projector_output_dim", 4096);
  x = b.Project("vision_adapter.mlp.fc1",
                b.Copy({x}, {DimName::kOther, encoder.width}),
                other("projector_input_dim", 4096));
  x = b.Project("vision_adapter.mlp.fc2",
                b.View(b.Apply(encoder.activation, x), adapted), adapted);
  after.Project("multi_modal_projector.linear_1",
                b.View(x, other("vision_output_dim", 7680)), text_hidden);
  return tower;
}

Architecture Llama4Decoder(ConfigReader& config, const Decoder::Names& names) {
  Decoder decoder(
      config,
      {.vocab = 202048, .hidden = 5120, .layers = 48, .positions = 131072},
      names);
  const Wiring wire = {RmsNorm(config, 1e-5)};
  auto turning = ReadAttention(
      config, decoder, {.heads = 40, .kv_heads = 8, .head_dim = 128}, 5e5);
  GroupedAttention plain = turning;
  plain.rotary.reset();
  if (turning.rotary) turning.rotary->interleaved = true;
  if (config.Switch("use_qk_norm", true)) {
    turning.qk_norm = WithoutWeight(wire.norm);
    turning.norm_span = GroupedAttention::NormSpan::kHeadAfterRotary;
  }
  const PerLayer turns = ReadRotaryLayers(config, decoder);
  const PerLayer chunked = decoder.Pattern(
      "layer_types", {"full_attention", "chunked_attention"}, turns);
  const int64_t chunk =
      config.Integer("attention_chunk_size", 8192, {.if_null = 0});
  const int64_t period = config.Integer("interleave_moe_layer_step", 1, {});
  const std::optional<std::vector<int64_t>> listed =
      config.Integers("moe_layers");
  const PerLayer routed =
      listed ? decoder.Among(*listed)
             : decoder.Each([&](int64_t i) { return (i + 1) % period == 0; });
  const auto dense = [&] {
    return GatedMlp{config.Size("intermediate_size_mlp", 16384),
                    {ReadActivation(config)}}
        .Named("feed_forward");
  };
  decoder.Layers(
      {turns, chunked, routed}, [&](BlockBuilder layer, Value x, int64_t i) {
        auto attention =
            (turns[i] ? turning : plain).WithWindow(chunked[i] * chunk);
        attention.attention.chunked = attention.attention.window > 0;
        attention.attention.float32_softmax = false;
        return wire(layer, x, attention,
                    routed[i] ? Sublayer(ReadLlama4Experts(config)) : dense());
      });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace

Architecture Llama(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 32000, .hidden = 4096, .layers = 32, .positions = 2048});
  const Wiring wire = {RmsNorm(config, 1e-6)};
  const auto attention = ReadAttention(config, decoder, {.heads = 32}, 1e4);
  decoder.Layers(wire.Around(attention, ReadMlp(config)));
  return std::move(decoder).Finish(wire.norm);
}

Architecture Llama4Text(ConfigReader& config) {
  return Llama4Decoder(config, {});
}

Architecture Llama4(ConfigReader& config) {
  ConfigReader text = config.Nested("text_config");
  Architecture model = Llama4Decoder(
      text, {.base = "language_model.model", .head = "language_model.lm_head"});
  model.towers = {Llama4Vision(config.Nested("vision_config"), model.hidden)};
  model.order = {"vision_model.class_embedding",
                 "vision_model.positional_embedding_vlm",
                 "vision_model.patch_embedding", "vision_model.layernorm_pre",
                 "vision_model.layernorm_post"};
  return model;
}

Architecture SmolLm3(ConfigReader& config) {
  Decoder decoder(config, {.vocab = 128256,
                           .hidden = 2048,
                           .layers = 36,
                           .positions = 32768,
                           .tied = true});
  const Wiring wire = {RmsNorm(config, 1e-6)};
  const auto turning =
      ReadAttention(config, decoder, {.heads = 16, .kv_heads = 4}, 2e6);
  const GatedMlp mlp = ReadMlp(config);
  const PerLayer turns = ReadRotaryLayers(config, decoder);
  const int64_t window = ReadWindow(config, 0);
  const bool windowed = config.Switch("use_sliding_window") && window > 0;
  const PerLayer slides = decoder.Slides(
      decoder.Each([&](int64_t i) { return windowed && !turns[i]; }));
  decoder.Layers({turns, slides}, [&](BlockBuilder layer, Value x, int64_t i) {
    GroupedAttention attention = turning.WithWindow(slides[i] * window);
    if (!turns[i]) attention.rotary.reset();
    return wire(layer, x, attention, mlp);
  });
  return std::move(decoder).Finish(wire.norm);
}

}  // namespace meshplan::model
