#ifndef MESHPLAN_CORE_RESHARD_TASK_H_
#define MESHPLAN_CORE_RESHARD_TASK_H_

#include <vector>

#include "core/layout/layout.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {

// For plain layouts without parts. Reductions are left out: no route depends on
// them.
ReshardTask TaskOf(const Layout& source, const Layout& target,
                   std::vector<Link> links);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_TASK_H_
