#ifndef MESHPLAN_CORE_FRAMEWORKS_TORCHTITAN_LAUNCH_H_
#define MESHPLAN_CORE_FRAMEWORKS_TORCHTITAN_LAUNCH_H_

#include <cstdint>

#include "core/training/framework.h"
#include "core/training/job.h"

namespace meshplan::frameworks::torchtitan {

training::Launch WriteLaunch(const training::Job& job);

// Under full recomputation, it recomputes layers n, 2n, ... of a stage.
int64_t RecomputePeriod(const training::Job& job);

}  // namespace meshplan::frameworks::torchtitan

#endif  // MESHPLAN_CORE_FRAMEWORKS_TORCHTITAN_LAUNCH_H_
