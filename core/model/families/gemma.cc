#include "core/model/families/gemma.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/base/text.h"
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
#include "core/model/op.h"

namespace meshplan::model {
namespace {

using Function = Elementwise::Function;

constexpr GroupedAttention::Defaults kHeads = {
    .heads = 8, .kv_heads = 4, .head_dim = 256};

GatedMlp ReadMlp(ConfigReader& config) {
  return {config.Size("intermediate_size", 9216),
          {ReadActivation(config, "hidden_activation", "gelu_pytorch_tanh")}};
}

// Of Gemma 2 and 3.
GroupedAttention ReadAttention(ConfigReader& config, const Decoder& decoder) {
  auto attention = GroupedAttention::Read(config, decoder, kHeads);
  attention.SetBias(config.Switch("attention_bias"));
  attention.attention.scale =
      1 / std::sqrt(config.Integer("query_pre_attn_scalar", 256, {}));
  attention.attention.causal = !config.Switch("use_bidirectional_attention");
  return attention;
}

void ScaleEmbedding(Decoder& decoder) {
  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    return block.Scale(x, std::sqrt(decoder.hidden().size()));
  });
}

// Gemma 4 may give a layer its own heads.
struct LayerHeads {
  PerLayer head_dim;
  PerLayer kv_heads;
};

LayerHeads ReadLayerHeads(ConfigReader& config, const Decoder& decoder,
                          const Dim& keys, const PerLayer& slides,
                          bool keys_are_values) {
  const int64_t global_dim = config.Integer("global_head_dim", 512, {});
  const int64_t global_heads = config.Integer(
      "num_global_key_value_heads", keys.count(), {.if_null = keys.count()});
  if (std::ranges::count(config.Keys(), "per_layer_config") == 0) {
    return {decoder.Each([&](int64_t i) {
              return slides[i] ? keys.unit() : global_dim;
            }),
            decoder.Each([&](int64_t i) {
              return slides[i] || !keys_are_values ? keys.count()
                                                   : global_heads;
            })};
  }
  LayerHeads heads = {decoder.All(keys.unit()), decoder.All(keys.count())};
  ConfigReader layers = config.Nested("per_layer_config");
  if (layers.key_count() > decoder.layer_count()) {
    config.Refuse("per_layer_config", "has more entries than there are layers");
    return heads;
  }
  for (const std::string& name : layers.Keys()) {
    int64_t i = 0;
    if (!absl::SimpleAtoi(name, &i) || i < 0 || i >= decoder.layer_count()) {
      config.Refuse("per_layer_config", Quote(name), " is not a layer");
      break;
    }
    ConfigReader own = layers.Nested(name.c_str());
    heads.head_dim[i] = own.Integer("head_dim", keys.unit(), {});
    heads.kv_heads[i] = own.Integer("num_key_value_heads", keys.count(), {});
    for (const std::string& key : own.Keys()) {
      if (key == "head_dim" || key == "num_key_value_heads") continue;
      config.Refuse("per_layer_config", Quote(key),
                    " is not known for a single layer");
    }
  }
  return heads;
}

// Where a layer of Gemma 4 gets its keys and values.
enum class KeySource { kOwn, kKeysAreValues, kEarlierLayer };

Value Gemma4Attention(BlockBuilder layer, Value x, const GroupedAttention& spec,
                      const Norm& norm, const Rotary& rotary,
                      KeySource source) {
  BlockBuilder b = layer.In("self_attn", Role::kMixer);
  const Dim head(DimName::kHeadDim, spec.queries.unit());
  const Linear linear = {.bias = spec.qkv_bias};
  const Value q = b.Append(
      rotary,
      {b.Normalize("q_norm", b.Project("q_proj", x, spec.queries, linear), norm,
                   head)},
      spec.queries);
  Value k;
  Value v;
  if (source == KeySource::kEarlierLayer) {
    k = b.Input(spec.keys);
    v = b.Input(spec.keys);
  } else {
    k = b.Project("k_proj", x, spec.keys, linear);
    v = source == KeySource::kOwn ? b.Project("v_proj", x, spec.keys, linear)
                                  : k;
    k = b.Append(rotary, {b.Normalize("k_norm", k, norm, head)}, spec.keys);
    v = b.Normalize("v_norm", v, WithoutWeight(norm), head);
  }
  const Value y =
      b.Project("o_proj", b.Append(spec.attention, {q, k, v}, spec.queries),
                b.FeaturesOf(x), linear);
  b.Order({"q_proj", "q_norm", "k_norm"});
  return y;
}

// Gemma 4's experts run beside its MLP, on the stream before that one's norm.
Value Gemma4Experts(ConfigReader& config, BlockBuilder layer, Value x,
                    const Norm& norm, const Glu& glu) {
  for (const char* key : {"num_experts", "moe_intermediate_size"}) {
    if (!config.Has(key)) config.Refuse(key, "is needed by enable_moe_block");
  }
  const int64_t count = config.Integer("num_experts", 1, {});
  // transformers has no default for the experts of a token; 8 is that of the
  // released model.
  const RoutedMlp experts = {
      .dispatch = ReadDispatch(config, "num_experts", count,
                               std::min<int64_t>(count, 8), "top_k_experts"),
      .width = config.Integer("moe_intermediate_size", 1, {}),
      .glu = glu,
      .router = {},
      .router_name = "proj"};
  BlockBuilder router = layer.In("router", Role::kRouter);
  const Value scaled =
      router.Append(Norm{.epsilon = norm.epsilon}, {x}, layer.FeaturesOf(x));
  router.Own("scale", {layer.FeaturesOf(x)});
  const Value logits = experts.Route(router, scaled);
  router.Own("per_expert_scale", {layer.FeaturesOf(logits)});
  router.Order({"scale", "per_expert_scale"});
  const Value y = experts.Run(
      layer, layer.Normalize("pre_feedforward_layernorm_2", x, norm), logits);
  return layer.Normalize("post_feedforward_layernorm_2", y, norm);
}

// Each layer of Gemma 4 may have a small embedding of its own.
Value EmbedForEachLayer(ConfigReader& config, BlockBuilder b, Value x,
                        const Dim& all, const Norm& norm) {
  const Value rows = b.Scale(
      b.Embed(
          "embed_tokens_per_layer",
          {DimName::kVocab, config.Size("vocab_size_per_layer_input", 262144)},
          all),
      std::sqrt(all.unit()));
  const Value projected =
      b.Scale(b.Project("per_layer_model_projection", x, all),
              1 / std::sqrt(b.FeaturesOf(x).size()));
  b.Scale(b.Add(b.Normalize("per_layer_projection_norm", projected, norm,
                            Dim(DimName::kLatent, all.unit())),
                rows),
          std::sqrt(0.5));
  return b.View(x, b.FeaturesOf(x));
}

Value AddLayerEmbedding(BlockBuilder layer, Value x, const Dim& own,
                        Function activation, const Norm& norm) {
  Value y =
      layer.Apply(activation, layer.Project("per_layer_input_gate", x, own));
  y = layer.Project("per_layer_projection", layer.Multiply(y, layer.Input(own)),
                    layer.FeaturesOf(x));
  return layer.Add(x, layer.Normalize("post_per_layer_input_norm", y, norm));
}

Rotary ReadGemma4Rotary(ConfigReader& config, const Decoder& decoder,
                        bool slides) {
  if (!config.Has("rope_parameters")) {
    return slides
               ? Rotary()
               : Rotary{.theta = 1e6, .fraction = 0.25, .type = "proportional"};
  }
  const ConfigReader rope = RopeOfLayerType(config, slides);
  Rotary rotary = ReadRope(config, rope, decoder, {});
  if (rotary.type != "default") rotary.fraction = ReadFraction(rope, 1);
  return rotary;
}

}  // namespace

Architecture Gemma2(ConfigReader& config) {
  Decoder decoder(config, {.vocab = 256000,
                           .hidden = 2304,
                           .layers = 26,
                           .positions = 8192,
                           .tied = true});
  const auto wire = Wiring::Sandwich(ZeroCenteredRmsNorm(config, 1e-6));
  GroupedAttention attention = ReadAttention(config, decoder);
  attention.rotary = ReadRotary(config, decoder);
  attention.attention.softcap = config.Number("attn_logit_softcapping", 50);
  const int64_t window = ReadWindow(config, 4096);
  const PerLayer slides = decoder.Slides(decoder.AllButEvery(2));
  ScaleEmbedding(decoder);
  decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t i) {
    return wire(layer, x, attention.WithWindow(slides[i] * window),
                ReadMlp(config));
  });
  return std::move(decoder).Finish(
      wire.norm, {.softcap = config.Number("final_logit_softcapping", 30)});
}

Architecture Gemma3Text(ConfigReader& config) {
  Decoder decoder(config, {.vocab = 262208,
                           .hidden = 2304,
                           .layers = 26,
                           .positions = 131072,
                           .tied = true});
  const auto wire = Wiring::Sandwich(ZeroCenteredRmsNorm(config, 1e-6));
  GroupedAttention attention = ReadAttention(config, decoder);
  attention.qk_norm = wire.norm;
  const int64_t window = ReadWindow(config, 4096);
  const PerLayer slides = decoder.Slides(
      decoder.AllButEvery(config.Integer("sliding_window_pattern", 6, {})));
  ScaleEmbedding(decoder);
  decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t i) {
    attention.rotary = ReadLayerRotary(
        config, decoder, slides[i],
        slides[i] ? config.Number("rope_local_base_freq", 1e4) : 1e6);
    return wire(layer, x, attention.WithWindow(slides[i] * window),
                ReadMlp(config));
  });
  return std::move(decoder).Finish(
      wire.norm, {.softcap = config.Number("final_logit_softcapping", 0)});
}

Architecture Gemma4Text(ConfigReader& config) {
  Decoder decoder(config, {.vocab = 262144,
                           .hidden = 2304,
                           .layers = 30,
                           .positions = 131072,
                           .tied = true,
                           .reads_per_layer_config = true});
  const Norm norm = Float32RmsNorm(config, 1e-6);
  auto attention = GroupedAttention::Read(config, decoder, kHeads);
  attention.SetBias(config.Switch("attention_bias"));
  attention.attention.scale = 1;
  attention.attention.causal =
      config.Text("use_bidirectional_attention") != "all";
  const int64_t window = ReadWindow(config, 512);
  PerLayer slides = decoder.Slides(decoder.AllButEvery(6));
  slides.back() = 0;
  const bool keys_are_values = config.Switch("attention_k_eq_v");
  const LayerHeads heads =
      ReadLayerHeads(config, decoder, attention.keys, slides, keys_are_values);
  const PerLayer borrows = decoder.From(
      decoder.layer_count() -
      config.Integer("num_kv_shared_layers", 0,
                     {.min = 0, .max = decoder.layer_count() - 1}));
  const bool widens = config.Switch("use_double_wide_mlp");
  const bool routed = config.Switch("enable_moe_block");
  const int64_t own_width =
      config.Size("hidden_size_per_layer_input", 256, {.min = 0, .if_null = 0});

  ScaleEmbedding(decoder);
  if (own_width > 0) {
    decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
      return EmbedForEachLayer(
          config, block, x,
          {DimName::kLatent, decoder.layer_count(), own_width}, norm);
    });
  }
  decoder.Layers(
      {slides, borrows, heads.head_dim, heads.kv_heads},
      [&](BlockBuilder layer, Value x, int64_t i) {
        GroupedAttention own = attention.WithWindow(slides[i] * window);
        own.queries = {DimName::kHeads, own.queries.count(), heads.head_dim[i]};
        own.keys = {DimName::kKvHeads, heads.kv_heads[i], heads.head_dim[i]};
        const KeySource source = borrows[i] ? KeySource::kEarlierLayer
                                 : keys_are_values && !slides[i]
                                     ? KeySource::kKeysAreValues
                                     : KeySource::kOwn;
        Value y = Gemma4Attention(
            layer, layer.Normalize("input_layernorm", x, norm), own, norm,
            ReadGemma4Rotary(config, decoder, slides[i]), source);
        x = layer.Add(x, layer.Normalize("post_attention_layernorm", y, norm));

        GatedMlp mlp = ReadMlp(config);
        if (widens && borrows[i]) mlp.width *= 2;
        y = mlp(layer, layer.Normalize("pre_feedforward_layernorm", x, norm));
        if (routed) {
          y = layer.Normalize("post_feedforward_layernorm_1", y, norm);
          y = layer.Add(y, Gemma4Experts(config, layer, x, norm, mlp.glu));
        }
        x = layer.Add(x,
                      layer.Normalize("post_feedforward_layernorm", y, norm));
        if (own_width > 0) {
          x = AddLayerEmbedding(layer, x, {DimName::kLatent, own_width},
                                mlp.glu.activation, norm);
        }
        layer.Order({"self_attn", "mlp", "input_layernorm",
                     "post_attention_layernorm", "pre_feedforward_layernorm",
                     "post_feedforward_layernorm", "per_layer_input_gate",
                     "per_layer_projection", "post_per_layer_input_norm",
                     "router", "experts", "post_feedforward_layernorm_1",
                     "post_feedforward_layernorm_2"});
        return x;
      });
  Architecture model = std::move(decoder).Finish(
      norm, {.softcap = config.Number("final_logit_softcapping", 0)});
  model.order = {"model.embed_tokens", "model.layers", "model.norm"};
  return model;
}

}  // namespace meshplan::model
