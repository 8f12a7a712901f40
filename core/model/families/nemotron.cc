#include "core/model/families/nemotron.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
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
#include "core/model/modules/deepseek_experts.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mamba.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

// A layer of Nemotron-H has one part, by its letter in the older pattern.
constexpr std::string_view kLetters = "M*E-";
enum Part { kMamba, kAttention, kExperts, kMlp };

PerLayer ReadParts(ConfigReader& config) {
  constexpr std::pair<std::string_view, Part> kNames[] = {
      {"linear_attention", kMamba},
      {"mamba", kMamba},
      {"full_attention", kAttention},
      {"attention", kAttention},
      {"moe", kExperts},
      {"mlp", kMlp}};
  const ConfigReader::Key list_key = {"layer_types", "layers_block_type"};
  const std::optional<std::vector<std::string>> names = config.Texts(list_key);
  const char* key = names ? list_key.name() : "hybrid_override_pattern";
  PerLayer parts;
  if (names) {
    for (const std::string& name : *names) {
      const auto* found = std::ranges::find(
          kNames, name, &std::pair<std::string_view, Part>::first);
      if (found == std::end(kNames)) {
        config.Refuse(key, Quote(name), " is not a kind of layer");
        return {kMlp};
      }
      parts.push_back(found->second);
    }
  } else {
    constexpr std::string_view kDefault = "ME*-";
    if (!config.Has(key)) config.NoteDefault(key, kDefault);
    for (const char letter : config.Text(key, kDefault)) {
      if (kLetters.find(letter) == std::string_view::npos) {
        config.Refuse(key, "has a letter that is not one of ", kLetters);
        return {kMlp};
      }
      parts.push_back(kLetters.find(letter));
    }
  }
  if (!parts.empty() && std::ssize(parts) <= kMaxLayers) return parts;
  config.Refuse(key, "does not have from 1 to ", kMaxLayers, " layers");
  return {kMlp};
}

Mamba2Mixer ReadMamba(ConfigReader& config, double epsilon) {
  const bool bias = config.Switch("use_bias");
  return {
      .heads = {DimName::kHeads, config.Size("mamba_num_heads", 128),
                config.Size("mamba_head_dim", 64)},
      .groups = config.Size({"mamba_n_groups", "n_groups"}, 8),
      .state_size = config.Size("ssm_state_size", 128),
      .taps = config.Size({"mamba_d_conv", "conv_kernel"}, 4),
      .chunk_size = config.Integer({"mamba_chunk_size", "chunk_size"}, 128, {}),
      .convolution_bias =
          config.Switch({"mamba_conv_bias", "use_conv_bias"}, true),
      .input_bias = bias,
      .output_bias = bias,
      .epsilon = epsilon,
      .norm_by_group = true};
}

PlainMlp ReadMlp(ConfigReader& config, const char* width_key,
                 int64_t width_if_absent, const char* activation_key,
                 const char* module) {
  return {.width = config.Size(width_key, width_if_absent),
          .activation = ReadActivation(config, activation_key, "relu2"),
          .linear = {.bias = config.Switch("mlp_bias")},
          .module = module};
}

// The experts have no gate, and may work in a narrow latent.
Value Experts(ConfigReader& config, BlockBuilder layer, Value x) {
  RoutedMlp experts = DeepseekExperts{.experts = 8,
                                      .per_token = 2,
                                      .width = 7688,
                                      .shared = 0,
                                      .activation = "relu2"}
                          .Read(config, {.activation = "mlp_hidden_act"});
  experts.form = RoutedMlp::Form::kPlain;
  PlainMlp shared = ReadMlp(config, "moe_shared_expert_intermediate_size", 7688,
                            "mlp_hidden_act", "shared_experts");
  shared.role = Role::kSharedExperts;
  const int64_t latent = config.Integer("moe_latent_size", 0, {.if_null = 0});

  BlockBuilder b = layer.In("mixer", Role::kMlp);
  const Value logits = experts.Route(b, x);
  Value y = latent > 0 ? b.Project("fc1_latent_proj", x,
                                   {DimName::kLatent, latent}, shared.linear)
                       : x;
  y = experts.Run(b, y, logits);
  if (latent > 0) {
    y = b.Project("fc2_latent_proj", y, b.FeaturesOf(x), shared.linear);
  }
  y = layer.Add(y, shared(b, x));
  b.Order({"experts", "gate", "shared_experts"});
  return y;
}

}  // namespace

Architecture Nemotron(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 256000, .hidden = 6144, .layers = 32, .positions = 4096});
  Wiring wire = {LayerNorm(config.Number("norm_eps", 1e-5))};
  wire.norm.zero_centered = true;
  auto attention = GroupedAttention::Read(config, decoder, {.heads = 48});
  attention.SetBias(config.Switch("attention_bias"));
  attention.SetPartialRotary(ReadPartialRotary(config, decoder, 0.5));
  decoder.Layers(wire.Around(attention, ReadMlp(config, "intermediate_size",
                                                24576, "hidden_act", "mlp")));
  return std::move(decoder).Finish(wire.norm);
}

Architecture NemotronH(ConfigReader& config) {
  const PerLayer parts = ReadParts(config);
  Decoder decoder(config,
                  {.vocab = 131072,
                   .hidden = 4096,
                   .layers = 0,
                   .positions = 4096,
                   .listed_layers = std::ssize(parts),
                   .can_tie = false},
                  {.embedding = "embeddings", .final_norm = "norm_f"});
  const Norm norm = {.epsilon = config.Number("layer_norm_epsilon", 1e-5)};
  const auto part = [&](BlockBuilder layer, Value x, int64_t kind) {
    if (kind == kMamba) return ReadMamba(config, norm.epsilon)(layer, x);
    if (kind == kExperts) return Experts(config, layer, x);
    if (kind == kMlp) {
      return ReadMlp(config, "intermediate_size", 21504, "mlp_hidden_act",
                     "mixer")(layer, x);
    }
    auto attention = GroupedAttention::Read(
        config, decoder, {.heads = 32, .kv_heads = 8, .head_dim = 128});
    attention.names.module = "mixer";
    return attention(layer, x);
  };
  decoder.Layers({parts}, [&](BlockBuilder layer, Value x, int64_t i) {
    return layer.Add(x,
                     part(layer, layer.Normalize("norm", x, norm), parts[i]));
  });
  return std::move(decoder).Finish(norm);
}

}  // namespace meshplan::model
