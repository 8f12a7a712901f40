#ifndef MESHPLAN_CORE_LAYOUT_SHARDING_H_
#define MESHPLAN_CORE_LAYOUT_SHARDING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/mesh/mesh.h"

namespace meshplan {

// How a dim is cut when its axes do not divide it.
enum class Uneven {
  kReject,
  kNestedCeil,  // By ceil(n / k) once per axis, as in PyTorch.
  kFlatCeil,    // Once, by the product of the axes, as in XLA.
};

// How the terms on a partial axis combine.
enum class Reduction { kSum, kAvg, kMax, kMin, kProduct };

// As PyTorch spells it: "avg".
std::string_view NameOf(Reduction reduction);
std::optional<Reduction> FindReduction(std::string_view name);

// How one axis cuts the indices that the axes before it left to a device,
// whatever parts the dim has. `Cut()` is plain: one chunk for each coordinate.
struct Cut {
  // For sizes that are not negative.
  static Cut OfSizes(std::span<const int64_t> sizes);

  // As in PyTorch's _StridedShard: first into this many chunks, then each of
  // those over the axis.
  int64_t split_factor = 1;
  // Or at these places, from 0 to the end: one more than the axis's size.
  std::vector<int64_t> bounds = {};

  bool IsPlain() const { return split_factor == 1 && bounds.empty(); }
  std::vector<int64_t> Sizes() const;
  auto operator<=>(const Cut&) const = default;
};

// Which axes do what. Every other axis replicates.
struct Sharding {
  std::vector<AxisList> split;  // Per dim, major to minor.
  AxisList partial = {};        // These hold terms that are not yet reduced.
  Uneven uneven = Uneven::kReject;
  // By axis. An axis without one cuts each part of its dim, in whole units.
  std::map<int, Cut> cuts = {};
  // By partial axis. An axis without one holds summands.
  std::map<int, Reduction> reductions = {};

  const Cut* CutOf(int axis) const {
    const auto found = cuts.find(axis);
    return found == cuts.end() ? nullptr : &found->second;
  }
  Reduction ReductionOf(int axis) const {
    const auto found = reductions.find(axis);
    return found == reductions.end() ? Reduction::kSum : found->second;
  }
  auto operator<=>(const Sharding&) const = default;
};

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_SHARDING_H_
