#ifndef MESHPLAN_CORE_TRANSFER_SENDERS_H_
#define MESHPLAN_CORE_TRANSFER_SENDERS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/transfer/problem.h"

namespace meshplan::transfer {

// Equal boxes of one source tile that has several live holders.
struct Demand {
  int32_t kind;
  int32_t tile;
  int32_t holder_count;
  int64_t position;  // The tile's first.
  int64_t box_bytes;
  int32_t node;  // The receivers', if a holder is on it; else -1.
  // With a node: the same boxes' demand without one, which takes over what the
  // node's holders do not send.
  int32_t common = -1;
  int64_t count = 0;
};

// The next `count` boxes of a demand come from `sender`.
struct Share {
  int32_t sender;
  int64_t count;
};

struct Senders {
  std::vector<std::vector<Share>> shares;  // Per demand.
  std::vector<int64_t> sent_bytes;         // Per device.
};

// Gives boxes to their least-loaded holders: those with the fewest holders
// first, then the largest. `forced_bytes` is what each device sends as a sole
// holder. Holders on the receiver's node go first, unless the busiest sender
// would then send over 10% more.
absl::StatusOr<Senders> ChooseSenders(const TransferProblem& problem,
                                      const std::vector<Demand>& demands,
                                      const std::vector<int64_t>& forced_bytes,
                                      Budget& budget);

}  // namespace meshplan::transfer

#endif  // MESHPLAN_CORE_TRANSFER_SENDERS_H_
