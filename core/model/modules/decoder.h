#ifndef MESHPLAN_CORE_MODEL_MODULES_DECODER_H_
#define MESHPLAN_CORE_MODEL_MODULES_DECODER_H_

#include <cstdint>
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

  Decoder(ConfigReader& config, const Defaults& defaults)
      : Decoder(config, defaults, Names()) {}
  Decoder(ConfigReader& config, const Defaults& defaults, Names names);

  const Dim& hidden() const { return model_.hidden; }
  int64_t layer_count() const { return layer_count_; }
  int64_t max_positions() const { return model_.max_positions; }

  // `figure(layer)` of each layer.
  PerLayer Each(absl::FunctionRef<int64_t(int64_t layer)> figure) const;
  // For each layer, the index among `choices` of its entry in the list `key`;
  // without that list, `otherwise(layer)`.
  PerLayer Pattern(const ConfigReader::Key& key,
                   std::initializer_list<std::string_view> choices,
                   absl::FunctionRef<int64_t(int64_t layer)> otherwise) const;

  // Adds ops after the lookup of the tokens.
  void AfterEmbedding(absl::FunctionRef<Value(BlockBuilder, Value)> write);
  void Layers(std::initializer_list<PerLayer> varies_by, LayerWriter write);

  Architecture Finish(const Norm& final_norm) && {
    return std::move(*this).Finish(final_norm, Head());
  }
  Architecture Finish(const Norm& final_norm, const Head& head) &&;

 private:
  ConfigReader& config_;
  Names names_;
  Architecture model_;
  int64_t layer_count_;
  Value embedded_;
};

// The part of a layer between two points of the residual stream.
using Sublayer = absl::FunctionRef<Value(BlockBuilder layer, Value x)>;

// x + mixer(norm(x)), and then x + mlp(norm(x)), with Llama's names and order.
Value PreNormLayer(BlockBuilder layer, Value x, const Norm& norm,
                   Sublayer mixer, Sublayer mlp);

Norm RmsNorm(ConfigReader& config, double epsilon_if_absent);
Norm LayerNorm(double epsilon, bool bias = true);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_DECODER_H_
