#ifndef MESHPLAN_CORE_MODEL_MODULES_ROTARY_H_
#define MESHPLAN_CORE_MODEL_MODULES_ROTARY_H_

#include "core/model/config_reader.h"
#include "core/model/modules/decoder.h"
#include "core/model/op.h"

namespace meshplan::model {

// `rope_parameters`, or the older `rope_scaling`.
ConfigReader RopeParameters(ConfigReader& config);

// What `rope` says over `defaults`, the fraction aside.
Rotary ReadRope(ConfigReader& config, ConfigReader rope, const Decoder& decoder,
                Rotary defaults);
// The part of a head that turns.
double ReadFraction(ConfigReader rope, double if_absent,
                    const char* key = "partial_rotary_factor");

// From RopeParameters and the older `rope_theta`, for whole heads,
Rotary ReadRotary(ConfigReader& config, const Decoder& decoder,
                  double theta_if_absent = 10000);
// and for the families that heed `partial_rotary_factor`.
Rotary ReadPartialRotary(ConfigReader& config, const Decoder& decoder,
                         double fraction_if_absent,
                         double theta_if_absent = 10000);

// Of the layers that slide, or of the others, where each has its own entry in
// `rope_parameters`.
ConfigReader RopeOfLayerType(ConfigReader& config, bool slides);
// The same, where the older `rope_theta` and `rope_scaling` are those of the
// layers that do not slide.
Rotary ReadLayerRotary(ConfigReader& config, const Decoder& decoder,
                       bool slides, double theta_if_absent);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_ROTARY_H_
