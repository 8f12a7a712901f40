#include "core/model/families/gemma.h"

#include <cmath>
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

Architecture Gemma2(ConfigReader& config) {
  Decoder decoder(config, {.vocab = 256000,
                           .hidden = 2304,
                           .layers = 26,
                           .positions = 8192,
                           .tied = true});
  Norm norm = RmsNorm(config, 1e-6);
  norm.form = Norm::Form::kScaleThenCast;
  norm.zero_centered = true;
  auto attention = GroupedAttention::Read(
      config, decoder, {.heads = 8, .kv_heads = 4, .head_dim = 256});
  attention.qkv_bias = attention.output_bias = config.Switch("attention_bias");
  attention.rotary = ReadRotary(config, decoder);
  attention.attention.scale =
      1 / std::sqrt(config.Integer("query_pre_attn_scalar", 256, {}));
  attention.attention.softcap = config.Number("attn_logit_softcapping", 50);
  const int64_t window = ReadWindow(config, 4096);
  const PerLayer slides =
      decoder.Pattern("layer_types", {"full_attention", "sliding_attention"},
                      [](int64_t layer) { return layer % 2 == 0; });
  const GatedMlp mlp = {
      config.Size("intermediate_size", 9216),
      ReadActivation(config, "hidden_activation", "gelu_pytorch_tanh")};
  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    return block.Scale(x, std::sqrt(decoder.hidden().size()));
  });
  decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t index) {
    attention.attention.window = slides[index] * window;
    Value y = attention(layer, layer.Normalize("input_layernorm", x, norm));
    x = layer.Add(x, layer.Normalize("post_attention_layernorm", y, norm));
    y = mlp(layer, layer.Normalize("pre_feedforward_layernorm", x, norm));
    x = layer.Add(x, layer.Normalize("post_feedforward_layernorm", y, norm));
    layer.Order({"self_attn", "mlp"});
    return x;
  });
  return std::move(decoder).Finish(
      norm, {.softcap = config.Number("final_logit_softcapping", 30)});
}

}  // namespace meshplan::model
