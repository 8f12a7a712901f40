#ifndef MESHPLAN_CORE_MODEL_FAMILIES_GLM_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_GLM_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Glm4(ConfigReader& config);
Architecture Glm4Moe(ConfigReader& config);
Architecture Glm4MoeLite(ConfigReader& config);
Architecture GlmMoeDsa(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_GLM_H_
