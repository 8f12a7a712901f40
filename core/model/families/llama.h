#ifndef MESHPLAN_CORE_MODEL_FAMILIES_LLAMA_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_LLAMA_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Llama(ConfigReader& config);
Architecture Llama4Text(ConfigReader& config);
Architecture Llama4(ConfigReader& config);
Architecture SmolLm3(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_LLAMA_H_
