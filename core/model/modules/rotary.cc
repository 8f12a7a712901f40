#include "core/model/modules/rotary.h"

#include <cstdint>
#include <utility>

#include "core/model/config_reader.h"
#include "core/model/modules/decoder.h"
#include "core/model/op.h"

namespace meshplan::model {

ConfigReader RopeParameters(ConfigReader& config) {
  const ConfigReader scaling = config.Nested("rope_scaling");
  const ConfigReader parameters = config.Nested("rope_parameters");
  return scaling.key_count() > 0 ? scaling : parameters;
}

Rotary ReadRope(ConfigReader& config, ConfigReader rope, const Decoder& decoder,
                Rotary defaults) {
  Rotary rotary = std::move(defaults);
  rotary.theta = rope.Number("rope_theta", rotary.theta);
  if (!rope.Has({"rope_type", "type"})) return rotary;
  rotary.type = rope.Text({"rope_type", "type"});
  // On text, Qwen's three axes have one position.
  if (rotary.type == "mrope") rotary.type = "default";
  if (rotary.type == "default") return rotary;
  const auto number = [&](const char* key, double otherwise) {
    return rope.Has(key) ? rope.Number(key, 0) : otherwise;
  };
  const int64_t positions = decoder.max_positions();
  rotary.original_positions =
      config.Integer("original_max_position_embeddings",
                     rope.Integer("original_max_position_embeddings", positions,
                                  {.if_null = positions}),
                     {.if_null = positions});
  rotary.factor = number("factor", 1.0 * positions / rotary.original_positions);
  rotary.low_frequency_factor = number("low_freq_factor", 0);
  rotary.high_frequency_factor = number("high_freq_factor", 0);
  rotary.beta_fast = number("beta_fast", rotary.beta_fast);
  rotary.beta_slow = number("beta_slow", rotary.beta_slow);
  rotary.mscale = number("mscale", 0);
  rotary.mscale_all_dim = number("mscale_all_dim", 0);
  if (rope.Has("attention_factor")) {
    rotary.attention_factor = rope.Number("attention_factor", 0);
  }
  rotary.truncate = rope.Switch("truncate", true);
  return rotary;
}

double ReadFraction(ConfigReader rope, double if_absent, const char* key) {
  if (!rope.Has(key)) return if_absent;
  const double fraction = rope.Number(key, 1);
  if (fraction >= 0 && fraction <= 1) return fraction;
  rope.Refuse(key, fraction, " is not from 0 to 1");
  return 1;
}

Rotary ReadRotary(ConfigReader& config, const Decoder& decoder,
                  double theta_if_absent) {
  return ReadRope(config, RopeParameters(config), decoder,
                  {.theta = config.Number("rope_theta", theta_if_absent)});
}

Rotary ReadPartialRotary(ConfigReader& config, const Decoder& decoder,
                         double fraction_if_absent, double theta_if_absent) {
  Rotary rotary = ReadRotary(config, decoder, theta_if_absent);
  rotary.fraction = ReadFraction(RopeParameters(config),
                                 ReadFraction(config, fraction_if_absent));
  return rotary;
}

ConfigReader RopeOfLayerType(ConfigReader& config, bool slides) {
  return config.Nested("rope_parameters")
      .Nested(slides ? "sliding_attention" : "full_attention");
}

Rotary ReadLayerRotary(ConfigReader& config, const Decoder& decoder,
                       bool slides, double theta_if_absent) {
  const Rotary rotary = ReadRope(
      config, RopeOfLayerType(config, slides), decoder,
      {.theta = slides ? theta_if_absent
                       : config.Number("rope_theta", theta_if_absent)});
  return slides
             ? rotary
             : ReadRope(config, config.Nested("rope_scaling"), decoder, rotary);
}

}  // namespace meshplan::model
