#ifndef MESHPLAN_CORE_MODEL_FAMILIES_NEMOTRON_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_NEMOTRON_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Nemotron(ConfigReader& config);
Architecture NemotronH(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_NEMOTRON_H_
