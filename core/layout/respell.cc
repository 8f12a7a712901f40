#include "core/layout/respell.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/text.h"
#include "core/layout/dim_digits.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"
#include "core/tensor/dim_names.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {
namespace {

// The axes whose plain cuts give the dim's shards, if some do.
std::optional<AxisList> PlainOrder(const Layout& layout, int dim) {
  if (layout.IsPlain(dim)) return layout.split(dim);
  if (layout.tensor().element_count() == 0) return AxisList();
  const std::optional<std::vector<DimDigit>> digits = DigitsOfDim(layout, dim);
  if (!digits) return std::nullopt;
  AxisList order;
  bool closed = false;
  for (const DimDigit& digit : *digits) {
    if (!digit.axis) {
      closed = true;
    } else if (closed) {
      return std::nullopt;
    } else if (order.empty() || order.back() != *digit.axis) {
      if (std::ranges::count(order, *digit.axis) > 0) return std::nullopt;
      order.push_back(*digit.axis);
    }
  }
  return order;
}

}  // namespace

Layout Simplified(const Layout& layout) {
  if (layout.sharding().cuts.empty() && layout.tensor().parts().empty()) {
    return layout;
  }
  Sharding sharding = layout.sharding();
  TensorDescription tensor = layout.tensor().Description();
  for (int dim = 0; dim < layout.rank(); ++dim) {
    std::optional<AxisList> order = PlainOrder(layout, dim);
    if (!order) continue;
    for (const int axis : layout.split(dim)) sharding.cuts.erase(axis);
    sharding.split[dim] = *std::move(order);
    std::erase_if(tensor.parts,
                  [dim](const DimPart& part) { return part.dim == dim; });
  }
  return Layout::Create(layout.mesh(), TensorType::Create(tensor).value(),
                        std::move(sharding))
      .value();
}

absl::StatusOr<Layout> OnSplitMesh(const Layout& layout, const Mesh& fine) {
  const std::vector<AxisList> parts = SubAxes(layout.mesh(), fine);
  Sharding sharding = {
      std::vector<AxisList>(layout.rank()), {}, layout.uneven()};
  CopyPartial(layout, fine, sharding);
  for (int dim = 0; dim < layout.rank(); ++dim) {
    const bool may_split =
        layout.Divides(dim) ||
        (layout.IsPlain(dim) && layout.uneven() == Uneven::kFlatCeil);
    for (const int axis : layout.split(dim)) {
      if (parts[axis].size() > 1 && !may_split) {
        return InvalidArgument("axis ", Quote(layout.mesh().name(axis)),
                               " cuts ",
                               DescribeDim(dim, layout.tensor().dim_names()),
                               " unevenly, so it cannot be split into factors");
      }
      for (const int part : parts[axis]) {
        sharding.split[dim].push_back(part);
        if (const Cut* cut = layout.sharding().CutOf(axis)) {
          sharding.cuts[part] = *cut;
        }
      }
    }
  }
  return Layout::Create(fine, layout.tensor(), std::move(sharding));
}

void CopyPartial(const Layout& layout, const Mesh& mesh, Sharding& sharding) {
  sharding.partial.clear();
  sharding.reductions.clear();
  for (const int axis : layout.partial()) {
    for (const int part :
         AxesOf(mesh, PositionDigits(layout.mesh(), {&axis, 1}))) {
      sharding.partial.push_back(part);
      sharding.reductions[part] = layout.sharding().ReductionOf(axis);
    }
  }
}

}  // namespace meshplan
