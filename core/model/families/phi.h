#ifndef MESHPLAN_CORE_MODEL_FAMILIES_PHI_H_
#define MESHPLAN_CORE_MODEL_FAMILIES_PHI_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"

namespace meshplan::model {

Architecture Phi(ConfigReader& config);
Architecture Phi3(ConfigReader& config);
Architecture Phimoe(ConfigReader& config);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_FAMILIES_PHI_H_
