#ifndef MESHPLAN_CORE_FRAMEWORKS_MEGATRON_CHECKPOINT_H_
#define MESHPLAN_CORE_FRAMEWORKS_MEGATRON_CHECKPOINT_H_

#include "core/base/violations.h"
#include "core/training/framework.h"
#include "core/training/job.h"

namespace meshplan::frameworks::megatron {

// Which changes of parallelism a checkpoint survives with its optimizer's
// state. They are Framework::CheckResume and Framework::PrepareResume.

void CheckCheckpoint(const training::Job& saved, const training::Job& next,
                     training::Choices choices, Violations& violations);

void PrepareLoad(const training::Job& saved, const training::Job& next,
                 bool launched_as_planned, training::Launch& launch,
                 Violations& doubts);

}  // namespace meshplan::frameworks::megatron

#endif  // MESHPLAN_CORE_FRAMEWORKS_MEGATRON_CHECKPOINT_H_
