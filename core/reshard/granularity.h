#ifndef MESHPLAN_CORE_RESHARD_GRANULARITY_H_
#define MESHPLAN_CORE_RESHARD_GRANULARITY_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/mesh/mesh.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {

// The factors of each axis, major to minor.
using Factoring = std::vector<std::vector<int64_t>>;

Factoring WholeAxes(const Mesh& mesh);

// Each axis in primes, ascending. An axis stays whole where nested uneven cuts
// would change by splitting it.
absl::StatusOr<Factoring> PrimeFactoring(const ReshardTask& task,
                                         Budget& budget);

// Goes on to the next order of the factors; false after the last.
bool NextOrder(Factoring& factoring);

// The same task on the split mesh.
ReshardTask SplitTask(const ReshardTask& task, const Factoring& factoring);

// Joins the factors that `route`, which is on the split mesh, never parts.
void Coarsen(const ReshardTask& task, Factoring& factoring, Route& route);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_GRANULARITY_H_
