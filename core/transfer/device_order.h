#ifndef MESHPLAN_CORE_TRANSFER_DEVICE_ORDER_H_
#define MESHPLAN_CORE_TRANSFER_DEVICE_ORDER_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/transfer/problem.h"

namespace meshplan::transfer {

struct DeviceOrder {
  // In every target mesh, the second device takes the first one's place.
  std::vector<std::pair<int64_t, int64_t>> replacements;
  int64_t kept_bytes_as_given = 0;
  int64_t kept_bytes = 0;
};

// Orders the targets' devices so that much data stays where it is: the most
// possible up to 256 devices, by a greedy choice above, and never less than as
// given.
absl::StatusOr<DeviceOrder> OrderTargetDevices(const TransferProblem& problem,
                                               Budget& budget);

}  // namespace meshplan::transfer

#endif  // MESHPLAN_CORE_TRANSFER_DEVICE_ORDER_H_
