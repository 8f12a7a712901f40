#ifndef MESHPLAN_CORE_RESHARD_BOUNDS_H_
#define MESHPLAN_CORE_RESHARD_BOUNDS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/reshard/route.h"
#include "core/reshard/trail.h"

namespace meshplan::reshard {

// Lower bounds on what is left of a route. They hold for even shards. For
// uneven ones they are only near, so the search by axis, which proves, goes
// without them.
class Bounds {
 public:
  // Keeps references.
  Bounds(const ReshardTask& task, Alphabet alphabet,
         const AxisClasses& classes);

  // True also where the search by role has covered the routes without a
  // permute.
  bool must_permute() const { return must_permute_; }

  // From a state with `pieces` in each dim and shards of `bytes`.
  Price Rest(const TokenState& state, std::span<const int64_t> pieces,
             double bytes) const;

  // The same if the next step is of `kind`.
  double Through(StepKind kind, const TokenState& state, double bytes) const;

  // Whether neither the dim's axes nor the target's begin with the other's.
  bool Conflicts(const TokenState& state, int dim) const;

  // The cost of a step of `bytes` that leaves such a conflict, and of all after
  // it.
  double WithConflict(const TokenState& state, double bytes) const {
    return guided_ && (state.permuted || !must_permute_)
               ? (bytes + target_bytes_) * cost_per_byte_
               : 0;
  }

 private:
  double ReductionBytes(const TokenState& state) const;

  const ReshardTask& task_;
  const AxisClasses& classes_;
  const bool guided_;
  const bool must_permute_;
  const TokenState target_;
  const double target_bytes_;
  std::vector<int64_t> target_pieces_;
  int64_t devices_ = 1;
  double least_bytes_ = 0;  // Of any shard.
  double cost_per_byte_ = 1;
};

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_BOUNDS_H_
