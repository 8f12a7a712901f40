#ifndef MESHPLAN_CORE_RESHARD_DIRECT_H_
#define MESHPLAN_CORE_RESHARD_DIRECT_H_

#include "core/reshard/route.h"

namespace meshplan::reshard {

// Routes that need no search.

// Adds up, gathers the whole tensor, and slices it. Right for any task.
Route NaiveRoute(const ReshardTask& task);

// For an even task whose axes have prime sizes: slices first and gathers last,
// so no shard is larger than at both ends. After Rink et al., "Memory-efficient
// array redistribution through portable collective communication".
Route SliceFirstRoute(const ReshardTask& task);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_DIRECT_H_
