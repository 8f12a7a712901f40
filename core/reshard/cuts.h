#ifndef MESHPLAN_CORE_RESHARD_CUTS_H_
#define MESHPLAN_CORE_RESHARD_CUTS_H_

#include "core/reshard/route.h"
#include "core/reshard/trail.h"

namespace meshplan::reshard {

// Whether a step is exact on uneven shards: a permute leaves every cut where it
// is, and under any other step the finer shards make up the coarser ones.
bool CutsFit(const ReshardTask& task, const AxisClasses& classes,
             const TokenState& before, const TokenState& after, StepKind kind);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_CUTS_H_
