#ifndef MESHPLAN_CORE_MODEL_FAMILIES_MINIMAX_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_MINIMAX_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture MinimaxM2(ConfigReader& config);
Architecture MinimaxM3Text(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_MINIMAX_H_
