#ifndef MESHPLAN_CORE_MODEL_MODULES_DECODER_H_
#define MESHPLAN_CORE_MODEL_MODULES_DECODER_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {

// One figure for each layer, such as its window.
using PerLayer = std::vector<int64_t>;

// Writes one layer, from its input to its output.
using LayerWriter =
    absl::FunctionRef<Value(BlockBuilder layer, Value x, int64_t index)>;

// The part of a layer between two points of the residual stream.
using Sublayer = std::function<Value(BlockBuilder layer, Value x)>;

// `count` layers on `hidden` features. Layers that agree in all of `varies_by`
// are one kind, which is written once.
Stack WriteStack(ConfigReader& config, std::string name, int64_t count,
                 const Dim& hidden, std::initializer_list<PerLayer> varies_by,
                 LayerWriter write);

// The frame of a decoder-only model: its embedding, layers, last norm and head.
//
//   Decoder decoder(config, {.vocab = 32000, .hidden = 4096, .layers = 32});
//   decoder.Layers({}, [&](BlockBuilder layer, Value x, int64_t) { ... });
//   return std::move(decoder).Finish(norm);
class Decoder {
 public:
  // Of transformers' configuration class.
  struct Defaults {
    int64_t vocab;
    int64_t hidden;
    int64_t layers;
    int64_t positions;
    bool tied = false;
    // Where they are not 0, these two stand whatever the config's keys say.
    int64_t listed_layers = 0;
    int64_t table_width = 0;  // Of a token's row, if it is not the hidden size.
    bool reads_per_layer_config = false;
    bool can_tie = true;  // False: its class passes over `tie_word_embeddings`.
  };
  // Of keys and modules, where they are not Llama's.
  struct Names {
    ConfigReader::Key hidden_key = "hidden_size";
    ConfigReader::Key layers_key = "num_hidden_layers";
    ConfigReader::Key positions_key = "max_position_embeddings";
    const char* base = "model";
    const char* embedding = "embed_tokens";
    const char* layers = "layers";
    const char* final_norm = "norm";
    const char* head = "lm_head";
  };
  struct Head {
    bool bias = false;
    double scale = 1;
    double softcap = 0;
  };

  // Entries of a list past the last layer.
  enum class Surplus { kRefused, kDropped };

  Decoder(ConfigReader& config, const Defaults& defaults)
      : Decoder(config, defaults, Names()) {}
  Decoder(ConfigReader& config, const Defaults& defaults, Names names);

  const Dim& hidden() const { return model_.hidden; }
  int64_t layer_count() const { return layer_count_; }
  int64_t max_positions() const { return model_.max_positions; }

  PerLayer All(int64_t figure) const { return PerLayer(layer_count_, figure); }
  // 1 from the layer `first` on.
  PerLayer From(int64_t first) const;
  // `figure(layer)` of each layer.
  PerLayer Each(absl::FunctionRef<int64_t(int64_t layer)> figure) const;
  // 1 for each layer whose number is in `layers`.
  PerLayer Among(const std::vector<int64_t>& layers) const;
  // 1 for all layers but the last of every `period`.
  PerLayer AllButEvery(int64_t period) const;
  // Each layer's entry in the list `key`, which may go on past the layers.
  PerLayer Figures(ConfigReader& config, const ConfigReader::Key& key,
                   const PerLayer& otherwise) const;
  // The same as 0 or 1.
  PerLayer Flags(ConfigReader& config, const ConfigReader::Key& key,
                 const PerLayer& otherwise) const;
  // For each layer, the index among `choices` of its entry in the list `key`;
  // without that list, `otherwise`.
  PerLayer Pattern(const ConfigReader::Key& key,
                   std::initializer_list<std::string_view> choices,
                   const PerLayer& otherwise,
                   Surplus surplus = Surplus::kRefused) const;
  // By `layer_types`: 1 where attention has a window,
  PerLayer Slides(const PerLayer& otherwise) const;
  // and 1 where a recurrence takes the place of attention.
  PerLayer Recurs(const PerLayer& otherwise,
                  const ConfigReader::Key& key = "layer_types") const;
  // By `mlp_layer_types`: 1 where there are experts.
  PerLayer Routes(const PerLayer& otherwise) const;

  // Adds ops after the lookup of the tokens.
  void AfterEmbedding(absl::FunctionRef<Value(BlockBuilder, Value)> write);
  void Layers(std::initializer_list<PerLayer> varies_by, LayerWriter write);
  // Layers that are all alike.
  void Layers(const Sublayer& write);

  Architecture Finish(const Norm& final_norm) && {
    return std::move(*this).Finish(final_norm, Head());
  }
  Architecture Finish(const Norm& final_norm, const Head& head) &&;
  // With other ops than one norm between the layers and the head.
  Architecture FinishWith(const Sublayer& last, const Head& head) &&;

 private:
  ConfigReader& config_;
  Names names_;
  Architecture model_;
  int64_t layer_count_;
  Value embedded_;
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_DECODER_H_
