#include "core/reshard/plain_view.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/status_macros.h"
#include "core/layout/dim_digits.h"
#include "core/layout/layout.h"
#include "core/layout/respell.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"
#include "core/reshard/route.h"
#include "core/reshard/task.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::reshard {
namespace {

// A dim as several, in which both layouts have their cut digits first.
struct SubDims {
  Shape sizes;
  // The parts of a position that then cut one of them each.
  std::vector<PositionDigit> cuts;
};

std::optional<SubDims> SubDimsOf(const Layout& a, const Layout& b, int dim) {
  const auto of_a = DigitsOfDim(a, dim);
  const auto of_b = DigitsOfDim(b, dim);
  if (!of_a || !of_b) return std::nullopt;
  // As products of the digits before them. A new dim begins at each cut digit
  // that follows a local one.
  std::set<int64_t> starts = {1, a.shape()[dim]};
  for (const auto* digits : {&*of_a, &*of_b}) {
    int64_t before = 1;
    for (size_t i = 0; i < digits->size(); before *= (*digits)[i++].size) {
      if (i > 0 && (*digits)[i].axis && !(*digits)[i - 1].axis)
        starts.insert(before);
    }
  }
  SubDims result;
  for (auto start = starts.begin(); std::next(start) != starts.end(); ++start) {
    if (*std::next(start) % *start != 0) return std::nullopt;
    result.sizes.push_back(*std::next(start) / *start);
  }
  for (const auto* digits : {&*of_a, &*of_b}) {
    int64_t before = 1;
    for (const DimDigit& digit : *digits) {
      for (const int64_t end = before * digit.size; before < end;) {
        const int64_t next = std::min(*starts.upper_bound(before), end);
        if (next % before != 0 || end % next != 0) return std::nullopt;
        if (digit.axis)
          result.cuts.push_back({next / before, digit.stride * (end / next)});
        before = next;
      }
    }
  }
  return result;
}

bool HasCuts(const Layout& layout, int dim) {
  return std::ranges::any_of(layout.split(dim), [&](int axis) {
    return layout.sharding().CutOf(axis) != nullptr;
  });
}

// Whether the later axes of a dim only cut up what its first `count` leave.
bool NestsAfter(const Layout& layout, int dim, size_t count) {
  const AxisList& axes = layout.split(dim);
  return layout.uneven() != Uneven::kFlatCeil || layout.Divides(dim) ||
         count == axes.size() || layout.sharding().CutOf(axes[count]) ||
         layout.sharding().CutOf(axes[count - 1]);
}

// Whether Fold can write the first `count` axes of a dim under either uneven
// rule, which the search chooses for each step.
bool SuitsBothRules(const Layout& layout, int dim, size_t count) {
  const AxisList& axes = layout.split(dim);
  AxisList ruled(axes.begin(), axes.begin() + count);
  std::erase_if(ruled, [&](int axis) { return layout.sharding().CutOf(axis); });
  if (ruled.size() <= 1 || layout.Divides(dim)) return true;
  if (layout.tensor().PartsOf(dim).empty()) {
    return layout.uneven() != Uneven::kFlatCeil;
  }
  return MaxEvenPieces(layout.tensor(), dim) % layout.mesh().SizeOf(ruled) == 0;
}

// How many of the first axes of a dim can stay where they are.
size_t SharedAxes(const Layout& source, const Layout& target, int dim) {
  const bool same_parts = std::ranges::equal(source.tensor().PartsOf(dim),
                                             target.tensor().PartsOf(dim));
  // On a dim without parts, an axis without a Cut makes a plain one.
  const auto cut_of = [dim](const Layout& layout,
                            int axis) -> std::optional<Cut> {
    if (const Cut* cut = layout.sharding().CutOf(axis)) return *cut;
    return layout.tensor().PartsOf(dim).empty() ? std::optional(Cut())
                                                : std::nullopt;
  };
  const AxisList& axes = source.split(dim);
  size_t count =
      std::ranges::mismatch(axes, target.split(dim),
                            [&](int a, int b) {
                              const std::optional<Cut> cut = cut_of(source, a);
                              return a == b && cut == cut_of(target, b) &&
                                     (cut || same_parts);
                            })
          .in1 -
      axes.begin();
  const auto can_stay = [&](const Layout& layout) {
    return NestsAfter(layout, dim, count) && SuitsBothRules(layout, dim, count);
  };
  while (count > 0 && !(can_stay(source) && can_stay(target))) --count;
  return count;
}

}  // namespace

std::pair<Layout, Layout> PlainView::SplitAxes(const Layout& source,
                                               const Layout& target) {
  std::vector<PositionDigit> cuts = DigitsOfAxes(source.mesh());
  for (int dim = 0; dim < source.rank(); ++dim) {
    if (source.IsPlain(dim) && target.IsPlain(dim)) continue;
    const std::optional<SubDims> sub_dims = SubDimsOf(source, target, dim);
    if (!sub_dims) continue;
    const size_t earlier = cuts.size();
    cuts.insert(cuts.end(), sub_dims->cuts.begin(), sub_dims->cuts.end());
    if (!FitOneMesh(cuts)) cuts.resize(earlier);
  }
  const Mesh fine = MeshFor(source.mesh(), cuts);
  const absl::StatusOr<Layout> from = OnSplitMesh(source, fine);
  const absl::StatusOr<Layout> to = OnSplitMesh(target, fine);
  return from.ok() && to.ok() ? std::pair(*from, *to)
                              : std::pair(source, target);
}

PlainView::PlainView(const Layout& source, const Layout& target)
    : source_(source), even_(source.IsEven() && target.IsEven()) {
  // With one uneven dim in view the search may cut any dim unevenly, and only a
  // dim that is shown as it is could follow.
  bool even_in_view = true;
  for (int dim = 0; dim < source.rank(); ++dim) {
    if (source.IsPlain(dim) && target.IsPlain(dim)) {
      even_in_view = even_in_view && source.Divides(dim) && target.Divides(dim);
    }
  }
  for (int dim = 0; dim < source.rank(); ++dim) {
    dims_.push_back(Choose(target, dim, even_in_view));
    for (const Layout* end : {&source, &target}) {
      if (!Hides(dim) || end->Divides(dim)) continue;
      whole_axes_.insert(whole_axes_.end(), end->split(dim).begin(),
                         end->split(dim).end());
    }
  }
}

PlainView::Dim PlainView::Choose(const Layout& target, int dim,
                                 bool even) const {
  const Layout& source = source_;
  if (source.IsPlain(dim) && target.IsPlain(dim)) {
    return {Kind::kAsItIs, {source.shape()[dim]}};
  }
  const TensorType& packed = (source.IsPlain(dim) ? target : source).tensor();
  const std::span<const DimPart> parts = packed.PartsOf(dim);
  const auto cuts_these_parts = [&](const Layout& layout) {
    return layout.split(dim).empty() ||
           (layout.Divides(dim) && !HasCuts(layout, dim) &&
            std::ranges::equal(layout.tensor().PartsOf(dim), parts));
  };
  if (even && cuts_these_parts(source) && cuts_these_parts(target)) {
    return {Kind::kByParts,
            {MaxEvenPieces(packed, dim)},
            {parts.begin(), parts.end()}};
  }
  if (const auto sub_dims =
          even ? SubDimsOf(source, target, dim) : std::nullopt) {
    const std::vector<PositionDigit> axes = DigitsOfAxes(source.mesh());
    const auto is_axis = [&](const PositionDigit& cut) {
      return std::ranges::count(axes, cut) > 0;
    };
    if (std::ranges::all_of(sub_dims->cuts, is_axis)) {
      return {Kind::kByDigits, sub_dims->sizes};
    }
  }
  const AxisList& axes = source.split(dim);
  const std::span<const DimPart> own = source.tensor().PartsOf(dim);
  return {Kind::kHidden,
          {},
          {own.begin(), own.end()},
          {axes.begin(), axes.begin() + SharedAxes(source, target, dim)}};
}

absl::StatusOr<Layout> PlainView::Show(const Layout& layout,
                                       const Mesh& mesh) const {
  Shape shape;
  Sharding shown = {{}, layout.partial(), layout.uneven()};
  for (int dim = 0; dim < layout.rank(); ++dim) {
    const Dim& view = dims_[dim];
    size_t next = shape.size();
    shape.insert(shape.end(), view.sizes.begin(), view.sizes.end());
    shown.split.resize(shape.size());
    if (view.kind == Kind::kByDigits) {
      const std::vector<DimDigit> digits = DigitsOfDim(layout, dim).value();
      int64_t before = 1;
      int64_t end = shape[next];
      for (const DimDigit& digit : digits) {
        while (before >= end) end *= shape[++next];
        if (digit.axis) shown.split[next].push_back(*digit.axis);
        before *= digit.size;
      }
    } else if (view.kind != Kind::kHidden) {
      shown.split[next] = layout.split(dim);
    }
  }
  MP_ASSIGN_OR_RETURN(
      TensorType type,
      TensorType::Create({shape, std::string(layout.tensor().dtype().name())}));
  return Layout::Create(mesh, std::move(type), std::move(shown));
}

absl::StatusOr<ReshardTask> PlainView::Task(const Layout& source,
                                            const Layout& target,
                                            std::vector<Link> links) const {
  // The kept axes take no part, as if they had one device.
  std::vector<Axis> axes = source.mesh().axes();
  for (const Dim& dim : dims_) {
    for (const int axis : dim.kept) axes[axis].size = 1;
  }
  MP_ASSIGN_OR_RETURN(const Mesh mesh, Mesh::Create(std::move(axes)));
  MP_ASSIGN_OR_RETURN(const Layout from, Show(source, mesh));
  MP_ASSIGN_OR_RETURN(const Layout to, Show(target, mesh));
  // A byte of the view stands for several real ones.
  const double scale = static_cast<double>(source.LocalBytes()) /
                       static_cast<double>(from.LocalBytes());
  for (Link& link : links) link.bytes_per_second /= scale;
  ReshardTask task = TaskOf(from, to, std::move(links));
  for (const int axis : whole_axes_) {
    if (mesh.size(axis) > 1) task.whole_axes.push_back(axis);
  }
  return task;
}

Mesh PlainView::SplitMesh(std::vector<std::vector<int64_t>> factoring) const {
  for (const Dim& dim : dims_) {
    for (const int axis : dim.kept)
      factoring[axis] = {source_.mesh().size(axis)};
  }
  return source_.mesh().Split(factoring);
}

absl::StatusOr<Layout> PlainView::Fold(const Mesh& mesh,
                                       const Sharding& shown) const {
  const std::vector<AxisList> sub_axes = SubAxes(source_.mesh(), mesh);
  TensorDescription tensor = source_.tensor().Description();
  tensor.parts.clear();
  Sharding sharding = {{}, shown.partial, shown.uneven};
  if (shown.uneven == Uneven::kReject && !even_)
    sharding.uneven = Uneven::kNestedCeil;
  auto next = shown.split.begin();
  for (const Dim& dim : dims_) {
    tensor.parts.insert(tensor.parts.end(), dim.parts.begin(), dim.parts.end());
    AxisList& axes = sharding.split.emplace_back();
    for (const int kept : dim.kept) {
      const int axis = axes.emplace_back(sub_axes[kept][0]);
      const Cut* cut = source_.sharding().CutOf(kept);
      if (cut || dim.parts.empty()) sharding.cuts[axis] = cut ? *cut : Cut();
    }
    int64_t split_factor = 1;
    for (const int64_t size : dim.sizes) {
      for (const int axis : *next) {
        axes.push_back(axis);
        if (split_factor > 1) sharding.cuts[axis].split_factor = split_factor;
      }
      split_factor *= size / mesh.SizeOf(*next++);
    }
  }
  MP_ASSIGN_OR_RETURN(TensorType type, TensorType::Create(tensor));
  return Layout::Create(mesh, std::move(type), std::move(sharding));
}

}  // namespace meshplan::reshard
