#ifndef MESHPLAN_CORE_MODEL_FAMILIES_JAMBA_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_JAMBA_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Jamba(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_JAMBA_H_
