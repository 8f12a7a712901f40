#ifndef MESHPLAN_CORE_MODEL_FAMILIES_QWEN_VISION_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_QWEN_VISION_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Qwen25Vl(ConfigReader& config);
Architecture Qwen3Vl(ConfigReader& config);
Architecture Qwen3VlMoe(ConfigReader& config);
Architecture Qwen35(ConfigReader& config);
Architecture Qwen35Moe(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_QWEN_VISION_H_
