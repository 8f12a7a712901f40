#ifndef MESHPLAN_CORE_MODEL_FAMILIES_OPENAI_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_OPENAI_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Gpt2(ConfigReader& config);
Architecture GptOss(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_OPENAI_H_
