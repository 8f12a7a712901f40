#include "core/model/families/llama.h"

#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/op.h"

namespace meshplan::model {

Architecture Llama(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 32000, .hidden = 4096, .layers = 32, .positions = 2048});
  const Norm norm = RmsNorm(config, 1e-6);
  auto attention = GroupedAttention::Read(config, decoder, {.heads = 32});
  attention.qkv_bias = attention.output_bias = config.Switch("attention_bias");
  attention.rotary = ReadRotary(config, decoder);
  auto mlp = GatedMlp::Read(config, 11008);
  mlp.bias = config.Switch("mlp_bias");
  decoder.Layers({}, [&](BlockBuilder layer, Value x, int64_t) {
    return PreNormLayer(layer, x, norm, attention, mlp);
  });
  return std::move(decoder).Finish(norm);
}

}  // namespace meshplan::model
