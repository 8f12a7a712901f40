#ifndef MESHPLAN_CORE_TRANSFER_MATCHING_H_
#define MESHPLAN_CORE_TRANSFER_MATCHING_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"

namespace meshplan::transfer {

// For a square matrix, the column of each row that makes the sum of their
// weights largest. The Hungarian method; cubic time.
absl::StatusOr<std::vector<int>> HeaviestMatching(
    const std::vector<std::vector<int64_t>>& weights, Budget& budget);

}  // namespace meshplan::transfer

#endif  // MESHPLAN_CORE_TRANSFER_MATCHING_H_
