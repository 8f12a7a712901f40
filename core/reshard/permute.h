#ifndef MESHPLAN_CORE_RESHARD_PERMUTE_H_
#define MESHPLAN_CORE_RESHARD_PERMUTE_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "core/layout/layout.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"

namespace meshplan::reshard {

// Who sends to whom when a permute turns `before` into `after`. With the two
// exchanged it is the inverse.
class Permutation {
 public:
  Permutation(const Layout& before, const Layout& after);

  // For a device of the mesh. It is its own sender if it keeps its shard.
  int64_t SenderOf(int64_t device_id) const;

 private:
  Mesh senders_;
  Mesh receivers_;
  // The receiver's index over the first digits is the sender's over the second.
  using Digits = std::vector<PositionDigit>;
  std::vector<std::pair<Digits, Digits>> indices_;
};

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_PERMUTE_H_
