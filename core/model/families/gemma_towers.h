#ifndef MESHPLAN_CORE_MODEL_FAMILIES_GEMMA_TOWERS_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_GEMMA_TOWERS_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Gemma3(ConfigReader& config);
Architecture Gemma4(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_GEMMA_TOWERS_H_
