#include "core/model/families/state_spaces.h"

#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mamba.h"
#include "core/model/op.h"

namespace meshplan::model {

Architecture Mamba2(ConfigReader& config) {
  // It has no positions, and so no limit to them.
  Decoder decoder(
      config,
      {.vocab = 32768, .hidden = 4096, .layers = 64, .positions = kMaxSize},
      {.base = "backbone", .embedding = "embeddings", .final_norm = "norm_f"});
  const Norm norm = {.epsilon = config.Number("layer_norm_epsilon", 1e-5)};
  const bool bias = config.Switch("use_bias");
  const Mamba2Mixer mixer = {
      .heads = Mamba2Mixer::ReadHeads(
          config, config.Size("expand", 2) * decoder.hidden().size(),
          "num_heads", "head_dim"),
      .groups = config.Size("n_groups", 8),
      .state_size = config.Size("state_size", 128),
      .taps = config.Size("conv_kernel", 4),
      .chunk_size = config.Integer("chunk_size", 256, {}),
      .convolution_bias = config.Switch("use_conv_bias", true),
      .input_bias = bias,
      .output_bias = bias,
      .epsilon = norm.epsilon};
  const bool float32 = config.Switch("residual_in_fp32", true);
  decoder.Layers([&](BlockBuilder layer, Value x) {
    const Value y = mixer(layer, layer.Normalize("norm", x, norm));
    return layer.Add(layer.Cast(x, float32), y);
  });
  return std::move(decoder).Finish(norm);
}

}  // namespace meshplan::model
