#ifndef MESHPLAN_CORE_MODEL_MODULES_ENCODER_H_
#define MESHPLAN_CORE_MODEL_MODULES_ENCODER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/op.h"

namespace meshplan::model {

// The layers of a vision tower: a transformer without a causal mask.
struct Encoder {
  // Of transformers' configuration class.
  struct Defaults {
    int64_t hidden;
    int64_t layers;
    int64_t heads;
    int64_t width;
    const char* activation;
    ConfigReader::Key layers_key = "num_hidden_layers";
    ConfigReader::Key heads_key = "num_attention_heads";
  };

  static Encoder Read(ConfigReader& vision, const Defaults& defaults);

  // With biases.
  PlainMlp Mlp(const char* up_name = "fc1",
               const char* down_name = "fc2") const;

  Dim hidden;
  int64_t layers;
  GroupedAttention attention;  // With biases.
  int64_t width;
  Elementwise::Function activation;
};

// `count` layers that are all alike.
Stack WriteUniformStack(ConfigReader& config, std::string name, int64_t count,
                        const Dim& hidden, const Sublayer& write);

// The module `name`: a convolution from patches to `hidden`. `patch` has the
// channels, and then the patch's extent along each of two or three axes.
Value EmbedPatches(BlockBuilder b, std::string_view name,
                   const std::vector<int64_t>& patch, const Dim& hidden,
                   bool bias);

// `text` as the `language_model` of a model with towers, whose own
// `tie_word_embeddings` counts.
Architecture WithTowers(ConfigReader& config, Architecture text,
                        std::vector<Tower> towers, bool tied_if_absent);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_ENCODER_H_
