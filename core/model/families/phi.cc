#include "core/model/families/phi.h"

#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {

Architecture Phi(ConfigReader& config) {
  Decoder decoder(
      config, {.vocab = 51200, .hidden = 2048, .layers = 24, .positions = 2048},
      {.final_norm = "final_layernorm"});
  const Wiring wire = {.norm = LayerNorm(config.Number("layer_norm_eps", 1e-5)),
                       .before_mlp = nullptr,
                       .parallel = true,
                       .dropout = config.Number("resid_pdrop", 0)};
  auto attention = GroupedAttention::Read(config, decoder, {.heads = 32});
  attention.SetBias(true);
  attention.SetPartialRotary(ReadPartialRotary(config, decoder, 0.5));
  if (config.Switch("qk_layernorm")) attention.qk_norm = wire.norm;
  attention.names = {.output = "dense",
                     .query_norm = "q_layernorm",
                     .key_norm = "k_layernorm"};
  const PlainMlp mlp = {config.Size("intermediate_size", 8192),
                        ReadActivation(config, "hidden_act", "gelu_new"),
                        {.bias = true},
                        "fc1",
                        "fc2"};
  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    return block.Dropout(x, config.Number("embd_pdrop", 0));
  });
  decoder.Layers(wire.Around(attention, mlp));
  return std::move(decoder).Finish(wire.norm, {.bias = true});
}

Architecture Phi3(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 32064, .hidden = 3072, .layers = 32, .positions = 4096});
  const Wiring wire = {.norm = RmsNorm(config, 1e-5),
                       .dropout = config.Number("resid_pdrop", 0)};
  auto attention = GroupedAttention::Read(config, decoder, {.heads = 32})
                       .WithWindow(ReadWindow(config, 0));
  attention.packing = GroupedAttention::Packing::kInTurn;
  Rotary rotary = ReadPartialRotary(config, decoder, 1);
  if (rotary.type == "su" || rotary.type == "yarn") rotary.type = "longrope";
  attention.SetPartialRotary(rotary);
  auto mlp = GatedMlp::Read(config, 8192);
  mlp.names = GatedMlp::kFused;
  decoder.Layers([&](BlockBuilder layer, Value x) {
    x = wire(layer, x, attention, mlp);
    layer.Order({"self_attn.o_proj"});
    return x;
  });
  return std::move(decoder).Finish(wire.norm);
}

Architecture Phimoe(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 32064, .hidden = 4096, .layers = 32, .positions = 131072});
  const Wiring wire = {LayerNorm(config.Number("rms_norm_eps", 1e-5))};
  auto attention =
      GroupedAttention::Read(config, decoder, {.heads = 32, .kv_heads = 8})
          .WithWindow(ReadWindow(config, 0));
  attention.SetBias(config.Switch("attention_bias"));
  attention.rotary = ReadRotary(config, decoder, 1e6);
  RoutedMlp experts = {
      .dispatch = ReadBalancedDispatch(config, "num_local_experts", 16, 2),
      .width = config.Size("intermediate_size", 6400),
      .glu = {ReadActivation(config)},
      .router = {},
      .router_name = "router"};
  experts.dispatch.score = Dispatch::Score::kOther;  // SparseMixer.
  experts.dispatch.normalized = false;
  experts.dispatch.jitter = config.Number("input_jitter_noise", 0);
  decoder.Layers(wire.Around(attention, experts));
  return std::move(decoder).Finish(wire.norm,
                                   {.bias = config.Switch("lm_head_bias")});
}

}  // namespace meshplan::model
