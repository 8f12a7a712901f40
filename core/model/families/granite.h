#ifndef MESHPLAN_CORE_MODEL_FAMILIES_GRANITE_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_GRANITE_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Granite(ConfigReader& config);
Architecture GraniteMoe(ConfigReader& config);
Architecture GraniteMoeHybrid(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_GRANITE_H_
