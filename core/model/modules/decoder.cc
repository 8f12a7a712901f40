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
      layer_count_(defaults.listed_layers > 0
                       ? defaults.listed_layers
                       : config.Size(names_.layers_key, defaults.layers,
                                     {.max = kMaxLayers})) {
  if (!defaults.reads_per_layer_config &&
      config.Nested("per_layer_config").key_count() > 0) {
    config.Refuse("per_layer_config",
                  "sizes for single layers are not known for this model type");
  }
  model_.hidden = {DimName::kEmbed,
                   config.Size(names_.hidden_key, defaults.hidden)};
  model_.vocab = {DimName::kVocab, config.Size("vocab_size", defaults.vocab)};
  model_.max_positions =
      config.Integer(names_.positions_key, defaults.positions,
                     {.if_null = defaults.positions});
  model_.tied =
      config.Switch("tie_word_embeddings", defaults.tied) && defaults.can_tie;
  model_.base = names_.base;
  embedded_ = BlockBuilder(model_.embedding)
                  .Embed(names_.embedding, model_.vocab,
                         defaults.table_width > 0
                             ? Dim(DimName::kEmbed, defaults.table_width)
                             : model_.hidden);
}

PerLayer Decoder::Each(absl::FunctionRef<int64_t(int64_t)> figure) const {
  PerLayer figures(layer_count_);
  for (int64_t layer = 0; layer < layer_count_; ++layer) {
    figures[layer] = figure(layer);
  }
  return figures;
}

PerLayer Decoder::From(int64_t first) const {
  return Each([&](int64_t layer) { return layer >= first; });
}

PerLayer Decoder::Among(const std::vector<int64_t>& layers) const {
  PerLayer listed = All(0);
  for (const int64_t layer : layers) {
    if (layer >= 0 && layer < layer_count_) listed[layer] = 1;
  }
  return listed;
}

PerLayer Decoder::AllButEvery(int64_t period) const {
  return Each([&](int64_t layer) { return (layer + 1) % period != 0; });
}

PerLayer Decoder::Figures(ConfigReader& config, const ConfigReader::Key& key,
                          const PerLayer& otherwise) const {
  const std::optional<std::vector<int64_t>> list = config.Integers(key);
  if (!list || list->empty()) return otherwise;
  if (std::ssize(*list) < layer_count_) {
    config.Refuse(key.name(), "lists ", list->size(), " layers, not ",
                  layer_count_);
    return otherwise;
  }
  return Each([&](int64_t layer) { return (*list)[layer]; });
}

PerLayer Decoder::Flags(ConfigReader& config, const ConfigReader::Key& key,
                        const PerLayer& otherwise) const {
  const PerLayer figures = Figures(config, key, otherwise);
  return Each([&](int64_t layer) { return figures[layer] != 0; });
}

PerLayer Decoder::Pattern(const ConfigReader::Key& key,
                          std::initializer_list<std::string_view> choices,
                          const PerLayer& otherwise, Surplus surplus) const {
  const std::optional<std::vector<std::string>> list = config_.Texts(key);
  if (!list) return otherwise;
  if (std::ssize(*list) < layer_count_ ||
      (std::ssize(*list) > layer_count_ && surplus == Surplus::kRefused)) {
    config_.Refuse(key.name(), "lists ", list->size(), " layers, not ",
                   layer_count_);
    return otherwise;
  }
  return Each([&](int64_t layer) -> int64_t {
    const auto* found = std::ranges::find(choices, (*list)[layer]);
    if (found != choices.end()) return found - choices.begin();
    config_.Refuse(key.name(), Quote((*list)[layer]), " is not one of ",
                   absl::StrJoin(choices, ", "));
    return 0;
  });
}

PerLayer Decoder::Slides(const PerLayer& otherwise) const {
  return Pattern("layer_types", {"full_attention", "sliding_attention"},
                 otherwise);
}

PerLayer Decoder::Recurs(const PerLayer& otherwise,
                         const ConfigReader::Key& key) const {
  // The last two are older names of the first two.
  PerLayer types =
      Pattern(key, {"full_attention", "linear_attention", "attention", "mamba"},
              otherwise);
  for (int64_t& type : types) type %= 2;
  return types;
}

PerLayer Decoder::Routes(const PerLayer& otherwise) const {
  return Pattern("mlp_layer_types", {"dense", "sparse"}, otherwise);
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

void Decoder::Layers(const Sublayer& write) {
  Layers({},
         [&](BlockBuilder layer, Value x, int64_t) { return write(layer, x); });
}

Architecture Decoder::Finish(const Norm& final_norm, const Head& head) && {
  return std::move(*this).FinishWith(
      [&](BlockBuilder last, Value x) {
        return last.Normalize(names_.final_norm, x, final_norm);
      },
      head);
}

Architecture Decoder::FinishWith(const Sublayer& last, const Head& head) && {
  BlockBuilder end(model_.final_norm);
  const Dim features = end.FeaturesOf(
      last(end, end.Input(model_.embedding.FeaturesOf(embedded_))));

  BlockBuilder top = BlockBuilder(model_.head).In("", Role::kHead);
  Value logits = top.Project(names_.head, top.Input(features), model_.vocab,
                             {.bias = head.bias});
  logits = top.Softcap(top.Scale(logits, head.scale), head.softcap);
  top.Append(Loss{}, {logits}, Dim());
  return std::move(model_);
}

}  // namespace meshplan::model
