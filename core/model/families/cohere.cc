#include "core/model/families/cohere.h"

#include <cstdint>
#include <utility>

#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/rotary.h"
#include "core/model/modules/wiring.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

Architecture Command(ConfigReader& config, bool second) {
  Decoder decoder(config, {.vocab = 256000,
                           .hidden = 8192,
                           .layers = 40,
                           .positions = 8192,
                           .tied = true});
  const Wiring wire = {
      .norm = {.kind = Norm::Kind::kLayer,
               .form = Norm::Form::kScaleThenCast,
               .epsilon = config.Number("layer_norm_eps", 1e-5)},
      .before_mlp = nullptr,
      .parallel = true};
  auto turning = GroupedAttention::Read(config, decoder, {.heads = 64});
  turning.SetBias(config.Switch("attention_bias"));
  turning.rotary = ReadRotary(config, decoder, second ? 1e4 : 5e5);
  turning.rotary->interleaved = true;
  const auto mlp = GatedMlp::Read(config, 22528);
  if (second) {
    const int64_t window = ReadWindow(config, 4096);
    const PerLayer slides = decoder.Slides(
        decoder.AllButEvery(config.Integer("sliding_window_pattern", 4, {})));
    decoder.Layers({slides}, [&](BlockBuilder layer, Value x, int64_t i) {
      GroupedAttention attention = turning.WithWindow(slides[i] * window);
      if (attention.attention.window == 0) attention.rotary.reset();
      return wire(layer, x, attention, mlp);
    });
  } else {
    if (config.Switch("use_qk_norm")) turning.qk_norm = wire.norm;
    turning.norm_span = GroupedAttention::NormSpan::kHeadWithOwnWeight;
    decoder.Layers(wire.Around(turning, mlp));
  }
  return std::move(decoder).Finish(
      wire.norm, {.scale = config.Number("logit_scale", 0.0625)});
}

}  // namespace

Architecture Cohere(ConfigReader& config) {
  return Command(config, /*second=*/false);
}

Architecture Cohere2(ConfigReader& config) {
  return Command(config, /*second=*/true);
}

}  // namespace meshplan::model
