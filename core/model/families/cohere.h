#ifndef MESHPLAN_CORE_MODEL_FAMILIES_COHERE_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_COHERE_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Cohere(ConfigReader& config);
Architecture Cohere2(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_COHERE_H_
