#ifndef MESHPLAN_CORE_FRAMEWORKS_MEGATRON_RULES_H_
#define MESHPLAN_CORE_FRAMEWORKS_MEGATRON_RULES_H_

#include "core/base/violations.h"
#include "core/training/framework.h"
#include "core/training/job.h"

namespace meshplan::frameworks::megatron {

// The assertions of training/arguments.py, transformer_config.py and
// optimizer_config.py that its traits cannot state.
void CheckOwnRules(const training::Job& job, training::Choices choices,
                   Violations& violations);

}  // namespace meshplan::frameworks::megatron

#endif  // MESHPLAN_CORE_FRAMEWORKS_MEGATRON_RULES_H_
