#ifndef MESHPLAN_CORE_MODEL_FAMILIES_STARCODER_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_STARCODER_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Starcoder2(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_STARCODER_H_
