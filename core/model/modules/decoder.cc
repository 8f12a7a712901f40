#include "core/model/modules/decoder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

// Every estimate works through each kind. Released models have at most 8.
constexpr size_t kMaxLayerKinds = 64;

}  // namespace

Stack WriteStack(ConfigReader& config, std::string name, int64_t count,
                 const Dim& hidden, std::initializer_list<PerLayer> varies_by,
                 LayerWriter write) {
  Stack stack = {std::move(name)};
  std::vector<int64_t> examples;  // The first layer of each kind.
  for (int64_t layer = 0; layer < count; ++layer) {
    const auto example = std::ranges::find_if(examples, [&](int64_t other) {
      return std::ranges::all_of(varies_by, [&](const PerLayer& figures) {
        return figures[layer] == figures[other];
      });
    });
    stack.kind_of_layer.push_back(example - examples.begin());
    if (example != examples.end()) continue;
    if (examples.size() == kMaxLayerKinds) {
      config.Refuse("num_hidden_layers", "the layers are of over ",
                    kMaxLayerKinds, " kinds");
      stack.kind_of_layer.back() = 0;
      continue;
    }
    examples.push_back(layer);
    BlockBuilder builder(stack.kinds.emplace_back());
    write(builder, builder.Input(hidden), layer);
  }
  return stack;
}

Decoder::Decoder(ConfigReader& config, const Defaults& defaults, Names names)
    : config_(config),
      names_(std::move(names)),
      layer_count_(config.Size(names_.layers_key, defaults.layers,
                               {.max = kMaxLayers})) {
  model_.hidden = {DimName::kEmbed,
                   config.Size(names_.hidden_key, defaults.hidden)};
  model_.vocab = {DimName::kVocab, config.Size("vocab_size", defaults.vocab)};
  model_.max_positions =
      config.Integer(names_.positions_key, defaults.positions,
                     {.if_null = defaults.positions});
  model_.tied = config.Switch("tie_word_embeddings", defaults.tied);
  model_.base = names_.base;
  embedded_ = BlockBuilder(model_.embedding)
                  .Embed(names_.embedding, model_.vocab, model_.hidden);
}

PerLayer Decoder::Each(absl::FunctionRef<int64_t(int64_t)> figure) const {
  PerLayer figures(layer_count_);
  for (int64_t layer = 0; layer < layer_count_; ++layer) {
    figures[layer] = figure(layer);
  }
  return figures;
}

PerLayer Decoder::Pattern(const ConfigReader::Key& key,
                          std::initializer_list<std::string_view> choices,
                          absl::FunctionRef<int64_t(int64_t)> otherwise) const {
  const std::optional<std::vector<std::string>> list = config_.Texts(key);
  if (!list) return Each(otherwise);
  if (std::ssize(*list) != layer_count_) {
    config_.Refuse(key.names()[0], "lists ", list->size(), " layers, not ",
                   layer_count_);
    return Each(otherwise);
  }
  return Each([&](int64_t layer) -> int64_t {
    const auto* found = std::ranges::find(choices, (*list)[layer]);
    if (found != choices.end()) return found - choices.begin();
    config_.Refuse(key.names()[0], Quote((*list)[layer]), " is not one of ",
                   absl::StrJoin(choices, ", "));
    return 0;
  });
}

void Decoder::AfterEmbedding(
    absl::FunctionRef<Value(BlockBuilder, Value)> write) {
  embedded_ = write(BlockBuilder(model_.embedding), embedded_);
}

void Decoder::Layers(std::initializer_list<PerLayer> varies_by,
                     LayerWriter write) {
  model_.layers =
      WriteStack(config_, names_.layers, layer_count_,
                 model_.embedding.FeaturesOf(embedded_), varies_by, write);
}

Architecture Decoder::Finish(const Norm& final_norm, const Head& head) && {
  BlockBuilder last(model_.final_norm);
  last.Normalize(names_.final_norm, last.Input(model_.hidden), final_norm);

  BlockBuilder top = BlockBuilder(model_.head).In("", Role::kHead);
  Value logits = top.Project(names_.head, top.Input(model_.hidden),
                             model_.vocab, {.bias = head.bias});
  if (model_.tied) model_.head.parameters.erase(model_.head.parameters.begin());
  logits = top.Softcap(top.Scale(logits, head.scale), head.softcap);
  top.Append(Loss{}, {logits}, Dim());
  return std::move(model_);
}

Value PreNormLayer(BlockBuilder layer, Value x, const Norm& norm,
                   Sublayer mixer, Sublayer mlp) {
  x = layer.Add(x, mixer(layer, layer.Normalize("input_layernorm", x, norm)));
  x = layer.Add(
      x, mlp(layer, layer.Normalize("post_attention_layernorm", x, norm)));
  layer.Order({"self_attn", "mlp", "input_layernorm"});
  return x;
}

Norm RmsNorm(ConfigReader& config, double epsilon_if_absent) {
  return {.epsilon = config.Number("rms_norm_eps", epsilon_if_absent)};
}

Norm LayerNorm(double epsilon, bool bias) {
  return {.kind = Norm::Kind::kLayer,
          .form = Norm::Form::kKernel,
          .epsilon = epsilon,
          .bias = bias};
}

}  // namespace meshplan::model
