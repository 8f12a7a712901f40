#include "core/algebra/compare.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/algebra/digits.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/layout/dim_cut.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/grouping.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"

namespace meshplan::algebra {
namespace {

// A shard as a set of flat indices: the first, then counts and strides, minor
// to major and merged. Equal sets are equal lists, whatever the shape.
std::vector<int64_t> FlatShard(const Layout& layout, int64_t position) {
  std::vector<int64_t> flat = {0};
  int64_t stride = 1;
  for (int dim = layout.rank(); dim-- > 0; stride *= layout.shape()[dim]) {
    const Range range = layout.RangeAt(position, dim);
    if (range.empty()) return {};
    flat[0] += range.begin * stride;
    if (range.size() == 1) continue;
    if (flat.size() > 1 && flat.end()[-2] * flat.back() == stride) {
      flat.end()[-2] *= range.size();
    } else {
      flat.insert(flat.end(), {range.size(), stride});
    }
  }
  return flat;
}

// The flat indices within some neighbouring dims that a shard with `runs`
// holds.
absl::StatusOr<Runs> FlatRuns(const Shape& shape, const std::vector<Runs>& runs,
                              Range dims, Budget& budget) {
  Runs flat = {{0, 1}};
  for (int64_t dim = dims.begin; dim < dims.end; ++dim) {
    const int64_t size = shape[dim];
    if (runs[dim][0].size() == size) {
      for (Range& run : flat) run = {run.begin * size, run.end * size};
      continue;
    }
    int64_t count = 0;
    for (const Range& outer : flat)
      count += outer.size() * std::ssize(runs[dim]);
    MP_RETURN_IF_ERROR(budget.limits().list_length.Check(
        "pieces of a shard that are compared", count));
    MP_RETURN_IF_ERROR(budget.Reserve(count, 2 * sizeof(Range)));
    MP_RETURN_IF_ERROR(budget.Spend(10 * count));
    for (const Range& outer : std::exchange(flat, {})) {
      for (int64_t row = outer.begin; row < outer.end; ++row) {
        for (const Range& run : runs[dim]) {
          AppendRun({row * size + run.begin, row * size + run.end}, flat);
        }
      }
    }
  }
  return flat;
}

// Nothing for an empty shard.
absl::StatusOr<std::optional<std::vector<Runs>>> RunsOfShard(
    const Layout& layout, int64_t position, Budget& budget) {
  std::vector<Runs> runs(layout.rank());
  for (int dim = 0; dim < layout.rank(); ++dim) {
    MP_ASSIGN_OR_RETURN(runs[dim], layout.RunsAt(position, dim, budget));
    MP_RETURN_IF_ERROR(budget.Reserve(runs[dim].size(), 2 * sizeof(Range)));
    if (runs[dim].empty()) return std::nullopt;
  }
  return runs;
}

absl::StatusOr<bool> SameShard(const Layout& a, int64_t in_a, const Layout& b,
                               int64_t in_b, Budget& budget) {
  if (a.IsPlain() && b.IsPlain())
    return FlatShard(a, in_a) == FlatShard(b, in_b);
  const Budget::Scope scope(budget);
  MP_ASSIGN_OR_RETURN(const auto runs_a, RunsOfShard(a, in_a, budget));
  MP_ASSIGN_OR_RETURN(const auto runs_b, RunsOfShard(b, in_b, budget));
  if (!runs_a || !runs_b) return !runs_a && !runs_b;
  // Both are products over the matching dims, so those compare one by one.
  for (const auto& [dims_a, dims_b] : MatchDims(a.shape(), b.shape())) {
    MP_ASSIGN_OR_RETURN(const Runs flat_a,
                        FlatRuns(a.shape(), *runs_a, dims_a, budget));
    MP_ASSIGN_OR_RETURN(const Runs flat_b,
                        FlatRuns(b.shape(), *runs_b, dims_b, budget));
    if (flat_a != flat_b) return false;
  }
  return true;
}

// The partial axes of both layouts, for each reduction that either has.
std::map<Reduction, std::pair<AxisList, AxisList>> PartialAxes(
    const Layout& a, const Layout& b) {
  std::map<Reduction, std::pair<AxisList, AxisList>> axes;
  for (const int axis : a.partial()) {
    axes[a.sharding().ReductionOf(axis)].first.push_back(axis);
  }
  for (const int axis : b.partial()) {
    axes[b.sharding().ReductionOf(axis)].second.push_back(axis);
  }
  return axes;
}

// The axes of `a` along which a shard of either layout may change.
AxisList AxesThatMatter(const Layout& a, const Layout& b) {
  const bool same_order = a.mesh().SameDeviceOrder(b.mesh());
  std::vector<PositionDigit> cuts;
  for (const Layout* layout : {&a, &b}) {
    for (const AxisList& of_dim : layout->sharding().split) {
      std::ranges::copy(PositionDigits(layout->mesh(), of_dim),
                        std::back_inserter(cuts));
    }
  }
  AxisList axes;
  for (int axis = 0; axis < a.mesh().rank(); ++axis) {
    const int64_t stride = a.mesh().stride(axis);
    const int64_t end = stride * a.mesh().size(axis);
    const auto overlaps = [&](const PositionDigit& cut) {
      return cut.stride % end != 0 && stride % (cut.stride * cut.size) != 0;
    };
    if (!same_order || std::ranges::any_of(cuts, overlaps))
      axes.push_back(axis);
  }
  return axes;
}

absl::StatusOr<bool> SameOnEachDevice(const Layout& a, const Layout& b,
                                      Budget& budget) {
  std::vector<std::pair<Grouping, Grouping>> terms;
  for (const auto& [reduction, axes] : PartialAxes(a, b)) {
    const auto& [of_a, of_b] = terms.emplace_back(
        Grouping(a.mesh(), axes.first), Grouping(b.mesh(), axes.second));
    if (of_a.group_size() != of_b.group_size()) return false;
  }
  const auto in_b = [&](int64_t position) {
    return b.mesh().FindDevice(a.mesh().DeviceAt(position));
  };
  const auto same_at = [&](int64_t position) -> absl::StatusOr<bool> {
    const std::optional<int64_t> there = in_b(position);
    if (!there) return false;
    for (const auto& [of_a, of_b] : terms) {
      const std::optional<int64_t> leader =
          in_b(of_a.FirstMember(of_a.GroupOf(position)));
      if (!leader || of_b.GroupOf(*there) != of_b.GroupOf(*leader))
        return false;
    }
    return SameShard(a, position, b, *there, budget);
  };
  // Differences show first at the ends of axes, which may lie far into the
  // mesh.
  for (const Mesh* mesh : {&a.mesh(), &b.mesh()}) {
    for (int axis = 0; axis < mesh->rank(); ++axis) {
      const int64_t end = mesh->size(axis) * mesh->stride(axis);
      for (const int64_t position : {end - 1, end - mesh->stride(axis)}) {
        MP_ASSIGN_OR_RETURN(const bool same, same_at(position));
        if (!same) return false;
      }
    }
  }
  const Grouping visited(a.mesh(), AxesThatMatter(a, b));
  for (int64_t i = 0; i < visited.group_size(); ++i) {
    MP_RETURN_IF_ERROR(
        budget.limits().group_size.Check("devices compared", i + 1));
    MP_RETURN_IF_ERROR(budget.Spend(150 + 40 * (a.rank() + b.rank())));
    MP_ASSIGN_OR_RETURN(const bool same, same_at(visited.MemberOffset(i)));
    if (!same) return false;
  }
  return true;
}

// Axes are compared by their sizes, not by their names.
bool WrittenAlike(const Layout& a, const Layout& b) {
  return DigitsOfAxes(a.mesh()) == DigitsOfAxes(b.mesh()) &&
         a.shape() == b.shape() && a.tensor().parts() == b.tensor().parts() &&
         a.sharding() == b.sharding();
}

bool Refines(Shape coarse, Shape fine) {
  std::erase(coarse, 1);
  std::erase(fine, 1);
  // Where the factors of the sizes so far may end. Only a 0 leaves a choice.
  std::set<size_t> ends = {0};
  for (const int64_t size : coarse) {
    for (size_t end : std::exchange(ends, {})) {
      for (int64_t product = 1; end < fine.size();) {
        product = SaturatingMul(product, fine[end++]);
        if (product == size) ends.insert(end);
      }
    }
  }
  return ends.contains(fine.size());
}

Shape SizesOf(const Mesh& mesh) {
  Shape sizes;
  for (const Axis& axis : mesh.axes()) sizes.push_back(axis.size);
  return sizes;
}

}  // namespace

absl::StatusOr<bool> SamePlacement(const Layout& a, const Layout& b,
                                   Budget& budget) {
  if (a.tensor().element_count() != b.tensor().element_count() ||
      a.mesh().device_count() != b.mesh().device_count()) {
    return false;
  }
  if (a.mesh().SameDeviceOrder(b.mesh())) {
    for (const auto& [reduction, axes] : PartialAxes(a, b)) {
      if (PositionDigits(a.mesh(), axes.first) !=
          PositionDigits(b.mesh(), axes.second)) {
        return false;
      }
    }
    if (a.tensor().element_count() == 0) return true;
    if (HasDigits(a) && HasDigits(b)) {
      if (DigitsOf(a) == DigitsOf(b)) return true;
      if (a.IsEven() || b.IsEven()) return false;
    } else if (WrittenAlike(a, b)) {
      return true;
    }
  }
  return SameOnEachDevice(a, b, budget);
}

bool OnlySplits(const Layout& coarse, const Layout& fine) {
  return coarse.mesh().SameDeviceOrder(fine.mesh()) &&
         Refines(SizesOf(coarse.mesh()), SizesOf(fine.mesh())) &&
         Refines(coarse.shape(), fine.shape());
}

}  // namespace meshplan::algebra
