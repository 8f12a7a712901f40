#ifndef MESHPLAN_CORE_PLACEMENT_PACKING_H_
#define MESHPLAN_CORE_PLACEMENT_PACKING_H_

#include <cstdint>
#include <span>

#include "core/hardware/topology.h"
#include "core/placement/scorer.h"

namespace meshplan::placement {

// One digit of a slot's number.
struct SlotDigit {
  int64_t radix;
  int64_t stride;
};

// Deals the first nodes out in their order, the first digit fastest. Bundles
// may straddle domains, but a ring then leaves each domain only once.
NodeOrder Deal(std::span<const SlotDigit> digits);

// Bundles nodes along the first digit, each bundle within the smallest domain
// that still has enough; then those bundles along the second digit, and so on.
// That makes the most bundles that each level allows.
//
// Of spare nodes, a digit takes only as many levels as it must; but the first
// also takes those up to `first_height`, and the others those up to
// `later_height`, which leaves the next digit more to choose from.
NodeOrder Pack(const hardware::Topology& topology,
               std::span<const SlotDigit> digits, int first_height,
               int later_height);

}  // namespace meshplan::placement

#endif  // MESHPLAN_CORE_PLACEMENT_PACKING_H_
