#ifndef MESHPLAN_CORE_MODEL_FAMILIES_OLMO_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_OLMO_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Olmo2(ConfigReader& config);
Architecture Olmo3(ConfigReader& config);
Architecture OlmoHybrid(ConfigReader& config);
Architecture Olmoe(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_OLMO_H_
