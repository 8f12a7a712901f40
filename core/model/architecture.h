#ifndef MESHPLAN_CORE_MODEL_ARCHITECTURE_H_
#define MESHPLAN_CORE_MODEL_ARCHITECTURE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "core/model/block.h"
#include "core/model/dim.h"

namespace meshplan::model {

// Blocks that repeat, such as a decoder's layers.
struct Stack {
  std::string name;  // Layer 3 is the module `name`.3.
  std::vector<Block> kinds = {};
  std::vector<int> kind_of_layer = {};

  int64_t size() const { return kind_of_layer.size(); }
  const Block& operator[](int64_t layer) const {
    return kinds[kind_of_layer[layer]];
  }
};

// An encoder of images or sound, with what projects its output to tokens. Its
// names are whole: they start at the model's root.
struct Tower {
  Block before;
  Stack layers;
  Block after;
};

// A decoder as blocks, in the order in which tokens pass them.
struct Architecture {
  Dim vocab;
  Dim hidden;
  int64_t max_positions = 0;

  // The module that holds the next three, such as "model".
  std::string base;
  Block embedding;  // Its first parameter is the tokens' table.
  Stack layers;
  Block final_norm;
  // Its names are whole. Empty for a bare model.
  Block head;
  // The head multiplies by the tokens' table, and has no weight of its own.
  bool tied = false;

  std::vector<Tower> towers = {};
  // Whole names of modules, where `named_parameters()` has another order than
  // towers, embedding, layers, final norm and head. Those not named come last.
  std::vector<std::string> order = {};

  // Layers for multi-token prediction, which transformers does not build.
  int64_t prediction_layers = 0;
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_ARCHITECTURE_H_
