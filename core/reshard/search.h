#ifndef MESHPLAN_CORE_RESHARD_SEARCH_H_
#define MESHPLAN_CORE_RESHARD_SEARCH_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/reshard/route.h"
#include "core/reshard/trail.h"

namespace meshplan::reshard {

struct SearchResult {
  std::optional<Route> route;  // If one beats the bound.
  bool proved = false;         // No route in this alphabet is cheaper still.
};

// A* for a route that is better than `bound`, and has no shard above
// `peak_bytes`. It looks at no more than `states` states, and subtracts those
// it did.
absl::StatusOr<SearchResult> SearchRoute(const ReshardTask& task,
                                         Alphabet alphabet, Price bound,
                                         int64_t peak_bytes, int64_t& states,
                                         Budget& budget);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_SEARCH_H_
