#ifndef MESHPLAN_CORE_MODEL_FAMILIES_DEEPSEEK_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_DEEPSEEK_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture DeepseekV2(ConfigReader& config);
Architecture DeepseekV3(ConfigReader& config);
Architecture DeepseekV32(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_DEEPSEEK_H_
