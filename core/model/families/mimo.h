#ifndef MESHPLAN_CORE_MODEL_FAMILIES_MIMO_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_MIMO_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture MimoV2Flash(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_MIMO_H_
