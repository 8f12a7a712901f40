#ifndef MESHPLAN_CORE_MODEL_FAMILIES_GEMMA_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_GEMMA_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Gemma2(ConfigReader& config);
Architecture Gemma3Text(ConfigReader& config);
Architecture Gemma4Text(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_GEMMA_H_
