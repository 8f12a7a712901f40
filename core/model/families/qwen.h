#ifndef MESHPLAN_CORE_MODEL_FAMILIES_QWEN_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_QWEN_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Qwen2(ConfigReader& config);
Architecture Qwen2Moe(ConfigReader& config);
Architecture Qwen25VlText(ConfigReader& config);
Architecture Qwen3(ConfigReader& config);
Architecture Qwen3Moe(ConfigReader& config);
Architecture Qwen3VlText(ConfigReader& config);
Architecture Qwen3VlMoeText(ConfigReader& config);
Architecture Qwen3Next(ConfigReader& config);
Architecture Qwen35Text(ConfigReader& config);
Architecture Qwen35MoeText(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_QWEN_H_
