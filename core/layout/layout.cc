#include "core/layout/layout.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/layout/dim_cut.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/dim_names.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {
namespace {

bool HasCuts(const Sharding& sharding, int dim) {
  return !sharding.cuts.empty() &&
         std::ranges::any_of(sharding.split[dim], [&](int axis) {
           return sharding.cuts.contains(axis);
         });
}

// Gives each sharding one spelling, so that plain ones take the plain paths.
void DropIdleCuts(const Mesh& mesh, const TensorType& tensor,
                  Sharding& sharding) {
  std::map<int, Cut> kept;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    for (const int axis : sharding.split[dim]) {
      if (!sharding.cuts.contains(axis) || mesh.size(axis) == 1) continue;
      Cut cut = std::move(sharding.cuts[axis]);
      const std::vector<int64_t> sizes = cut.Sizes();
      if (std::ranges::adjacent_find(sizes, std::not_equal_to()) ==
          sizes.end()) {
        cut.bounds.clear();
      }
      if (!cut.IsPlain() || !tensor.PartsOf(dim).empty() ||
          sharding.uneven == Uneven::kFlatCeil) {
        kept[axis] = std::move(cut);
      }
    }
  }
  sharding.cuts = std::move(kept);
}

}  // namespace

void CheckSharding(std::span<const Axis> axes, const TensorDescription& tensor,
                   const Sharding& sharding, std::string_view field,
                   Violations& violations) {
  std::vector<std::optional<int>> dim_of(axes.size());
  std::optional<TensorType> type;
  if (!tensor.parts.empty() || !sharding.cuts.empty()) {
    Violations reported_elsewhere;
    type = TensorType::Check(
        {tensor.shape, "bool", tensor.dim_names, tensor.parts},
        reported_elsewhere);
  }
  for (int dim = 0; dim < std::ssize(sharding.split); ++dim) {
    for (int axis : sharding.split[dim]) {
      if (dim_of[axis]) {
        violations.Add("AXIS_REUSED", field, "axis ", Quote(axes[axis].name),
                       " splits ", DescribeDim(*dim_of[axis], tensor.dim_names),
                       " and again ", DescribeDim(dim, tensor.dim_names),
                       "; use it once");
      }
      dim_of[axis] = dim;
    }
    if (HasCuts(sharding, dim) || (type && !type->PartsOf(dim).empty())) {
      const auto is_sized = [&](int axis) { return axes[axis].size > 0; };
      if (type && std::ranges::all_of(sharding.split[dim], is_sized)) {
        DimCut(sharding, *type, dim).Check(axes, field, violations);
      }
    } else if (sharding.uneven == Uneven::kReject) {
      CheckDivides(axes, sharding.split[dim], tensor, dim, violations);
    }
  }
  for (int axis : sharding.partial) {
    if (!dim_of[axis]) continue;
    violations.Add("AXIS_REUSED", "partial_axes", "axis ",
                   Quote(axes[axis].name), " is partial and also splits ",
                   DescribeDim(*dim_of[axis], tensor.dim_names),
                   "; it can do only one");
  }
}

absl::StatusOr<Layout> Layout::Create(Mesh mesh, TensorType tensor,
                                      Sharding sharding) {
  const auto in_mesh = [&](const AxisList& axes) {
    return std::ranges::all_of(
        axes, [&](int axis) { return 0 <= axis && axis < mesh.rank(); });
  };
  if (std::ssize(sharding.split) != tensor.rank() ||
      !std::ranges::all_of(sharding.split, in_mesh) ||
      !in_mesh(sharding.partial)) {
    return InvalidArgument(
        "a sharding needs one list of the mesh's axes per dim");
  }
  Violations violations;
  CheckSharding(mesh.axes(),
                {tensor.shape(), "", tensor.dim_names(), tensor.parts()},
                sharding, "spec", violations);
  MP_RETURN_IF_ERROR(violations.ToStatus());
  std::ranges::sort(sharding.partial);
  sharding.partial.erase(std::ranges::unique(sharding.partial).begin(),
                         sharding.partial.end());
  std::erase_if(sharding.reductions, [&](const auto& entry) {
    return entry.second == Reduction::kSum ||
           !std::ranges::binary_search(sharding.partial, entry.first);
  });
  if (!sharding.cuts.empty()) DropIdleCuts(mesh, tensor, sharding);
  Layout layout(std::move(mesh), std::move(tensor), std::move(sharding));
  if (!layout.sharding_.cuts.empty() || !layout.tensor_.parts().empty()) {
    for (int dim = 0; dim < layout.rank(); ++dim) {
      layout.profiles_.push_back(
          layout.CutOf(dim).Check(layout.mesh_.axes(), "spec", violations));
    }
    MP_RETURN_IF_ERROR(violations.ToStatus());
  }
  return layout;
}

bool Layout::IsPlain() const {
  return std::ranges::all_of(profiles_, &DimProfile::plain);
}

bool Layout::IsEven() const {
  for (int dim = 0; dim < rank(); ++dim) {
    if (!Divides(dim)) return false;
  }
  return true;
}

AxisList Layout::ReplicatedAxes() const {
  AxisList replicated;
  for (int axis = 0; axis < mesh_.rank(); ++axis) {
    const auto uses = [axis](const AxisList& axes) {
      return std::ranges::count(axes, axis) > 0;
    };
    if (!uses(partial()) && std::ranges::none_of(sharding_.split, uses)) {
      replicated.push_back(axis);
    }
  }
  return replicated;
}

Box Layout::ShardAt(int64_t position) const {
  Box box(rank());
  for (int dim = 0; dim < rank(); ++dim) box[dim] = RangeAt(position, dim);
  return box;
}

absl::StatusOr<Runs> Layout::RunsAt(int64_t position, int dim,
                                    Budget& budget) const {
  if (IsPlain(dim)) {
    const Range range = RangeAt(position, dim);
    return range.empty() ? Runs() : Runs{range};
  }
  const DimCut cut = CutOf(dim);
  MP_RETURN_IF_ERROR(budget.limits().list_length.Check("boxes of a shard",
                                                       cut.max_run_count()));
  MP_RETURN_IF_ERROR(budget.Spend(
      SaturatingMul(cut.max_run_count() + 4, 30 * std::ssize(split(dim)))));
  return cut.RunsAt(mesh_, position);
}

absl::StatusOr<std::vector<Box>> Layout::BoxesAt(int64_t position,
                                                 Budget& budget) const {
  std::vector<Box> boxes = {Box()};
  for (int dim = 0; dim < rank(); ++dim) {
    MP_ASSIGN_OR_RETURN(const Runs runs, RunsAt(position, dim, budget));
    const int64_t count = SaturatingMul(std::ssize(boxes), std::ssize(runs));
    MP_RETURN_IF_ERROR(
        budget.limits().list_length.Check("boxes of a shard", count));
    MP_RETURN_IF_ERROR(budget.Reserve(count, 32 * int64_t{dim + 2}));
    MP_RETURN_IF_ERROR(budget.Spend(60 * count));
    for (const Box& outer : std::exchange(boxes, {})) {
      for (const Range& run : runs) boxes.emplace_back(outer).push_back(run);
    }
  }
  return boxes;
}

Shape Layout::ShapeAt(int64_t position) const {
  Shape local(rank());
  for (int dim = 0; dim < rank(); ++dim) {
    local[dim] = IsPlain(dim) ? RangeAt(position, dim).size()
                              : CutOf(dim).LengthAt(mesh_, position);
  }
  return local;
}

Shape Layout::LocalShape() const {
  Shape local(rank());
  for (int dim = 0; dim < rank(); ++dim) {
    local[dim] = IsPlain(dim) ? CeilDiv(shape()[dim], mesh_.SizeOf(split(dim)))
                              : profiles_[dim].max_length;
  }
  return local;
}

int64_t Layout::LocalBytes() const {
  return SaturatingProduct(LocalShape()) * tensor_.dtype().bytes();
}

}  // namespace meshplan
