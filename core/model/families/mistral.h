#ifndef MESHPLAN_CORE_MODEL_FAMILIES_MISTRAL_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_MISTRAL_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Mistral(ConfigReader& config);
Architecture Ministral3(ConfigReader& config);
Architecture Mistral3(ConfigReader& config);
Architecture Mixtral(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_MISTRAL_H_
