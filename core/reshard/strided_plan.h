#ifndef MESHPLAN_CORE_RESHARD_STRIDED_PLAN_H_
#define MESHPLAN_CORE_RESHARD_STRIDED_PLAN_H_

#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"
#include "core/reshard/reshard.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {

// PlanReshard for simplified layouts that place data differently, and of which
// one is not plain. It searches a plain view of them, and so proves nothing
// about other plans. Its layouts have no reductions. `links` are by axis.
absl::StatusOr<ReshardPlan> PlanStrided(const Layout& source,
                                        const Layout& target,
                                        const std::vector<Link>& links,
                                        Budget& budget);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_STRIDED_PLAN_H_
