#ifndef MESHPLAN_CORE_BUFFERS_EXCHANGE_H_
#define MESHPLAN_CORE_BUFFERS_EXCHANGE_H_

#include "absl/status/status.h"
#include "core/base/budget.h"
#include "core/buffers/packing.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {

// Relieves the most strained rank by moves and swaps, again and again, until it
// is within its capacity and `enough`, nothing helps, or a fixed count of
// trials is used up. The largest strain never grows.
absl::Status ExchangeBuffers(Packing& packing, Load enough, Budget& budget);

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_EXCHANGE_H_
