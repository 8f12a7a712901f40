#ifndef MESHPLAN_CORE_MODEL_FAMILIES_KIMI_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_KIMI_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture KimiK25(ConfigReader& config);
Architecture KimiLinear(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_KIMI_H_
