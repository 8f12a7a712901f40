#include "core/algebra/reshape.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/algebra/compare.h"
#include "core/algebra/cut_guesses.h"
#include "core/algebra/digits.h"
#include "core/algebra/strided_reshape.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/layout/layout.h"
#include "core/layout/respell.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"
#include "core/tensor/dim_names.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {
namespace {

std::vector<std::string> SurvivingNames(const TensorType& old,
                                        const Shape& shape) {
  if (old.dim_names().empty() || old.shape() == shape) return old.dim_names();
  std::vector<std::string> names(shape.size(), std::string(kWildcard));
  const auto before = [](const Shape& sizes, size_t dim) {
    return SaturatingProduct(std::span(sizes).first(dim));
  };
  size_t next = 0;
  for (int dim = 0; dim < old.rank(); ++dim) {
    for (size_t to = next; to < shape.size(); ++to) {
      if (shape[to] != old.shape()[dim] ||
          before(shape, to) != before(old.shape(), dim)) {
        continue;
      }
      names[to] = old.dim_names()[dim];
      next = to + 1;
      break;
    }
  }
  return names;
}

absl::StatusOr<TensorType> ReshapedType(const TensorType& old, Shape shape,
                                        std::vector<std::string> dim_names) {
  const std::string given = FormatList(shape);
  if (const auto inferred = std::ranges::find(shape, -1);
      inferred != shape.end()) {
    *inferred = 1;
    const int64_t known = CheckedProduct(shape).value_or(0);
    if (known <= 0) {
      return InvalidArgument("shape: -1 in ", given, " cannot be inferred");
    }
    *inferred = old.element_count() / known;
  }
  const std::string dtype(old.dtype().name());
  MP_ASSIGN_OR_RETURN(const TensorType type,
                      TensorType::Create({shape, dtype}));
  if (type.element_count() != old.element_count()) {
    return InvalidArgument("shape: ", given, " cannot hold the ",
                           old.element_count(), " elements of ",
                           FormatList(old.shape()));
  }
  if (dim_names.empty()) dim_names = SurvivingNames(old, shape);
  return TensorType::Create({shape, dtype, dim_names});
}

// Deals the digits out to the new dims, each of which must take its cut digits
// before any local one. Gives the old dim that prevents it.
std::optional<int> Deal(std::vector<Digit> digits, const Shape& shape,
                        Cuts& cuts) {
  // A cut dim of size 1 only says which devices are empty. Any such dim can say
  // that.
  if (const size_t unit = std::ranges::find(shape, 1) - shape.begin();
      unit < shape.size()) {
    for (const Digit& digit : digits) {
      if (digit.size == 1) {
        cuts[unit].insert(cuts[unit].end(), digit.cuts.begin(),
                          digit.cuts.end());
      }
    }
    std::erase_if(digits, [](const Digit& digit) { return digit.size == 1; });
  }
  size_t next = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    int64_t room = shape[dim];
    // A dim of size 1 that is cut leaves most devices empty, and fills no room.
    const auto takes_empty = [&] {
      return next < digits.size() && digits[next].size == 1;
    };
    for (bool closed = false; room > 1 || (!closed && takes_empty());) {
      Digit& digit = digits[next];
      if (closed && !digit.cuts.empty()) return digit.dim;
      closed = digit.cuts.empty() || digit.uneven != Uneven::kReject;
      if (room % digit.size == 0) {
        cuts[dim].insert(cuts[dim].end(), digit.cuts.begin(), digit.cuts.end());
        room /= digit.size;
        ++next;
      } else if (digit.size % room == 0) {
        digit.size /= room;
        if (digit.uneven != Uneven::kReject) {
          cuts[dim].insert(cuts[dim].end(), digit.cuts.begin(),
                           digit.cuts.end());
          digit = {digit.size};
        } else if (!digit.cuts.empty()) {
          digit.cuts[0].size = digit.size;
          cuts[dim].push_back({room, digit.cuts[0].stride * digit.size});
        }
        room = 1;
      } else if (closed && next + 1 < digits.size() &&
                 digits[next + 1].cuts.empty()) {
        digit.size *= digits[next + 1].size;
        digits.erase(digits.begin() + next + 1);
        // What is left of an uneven digit is local, and merges in the same way.
        closed = digit.cuts.empty();
      } else {
        return digit.cuts.empty()
                   ? digits[std::min(next + 1, digits.size() - 1)].dim
                   : digit.dim;
      }
    }
  }
  return next < digits.size() ? std::optional(digits[next].dim) : std::nullopt;
}

// How cuts become a layout. Nested cuts differ by where axes end, so an axis
// boundary inside a cut may have to go.
struct Reading {
  Uneven uneven;
  bool one_axis_a_cut = false;
};

absl::StatusOr<Layout> LayoutOf(const Layout& old, const TensorType& type,
                                const Cuts& cuts, Reading reading) {
  std::vector<PositionDigit> all;
  for (const auto& of_dim : cuts)
    all.insert(all.end(), of_dim.begin(), of_dim.end());
  const Mesh mesh = MeshFor(old.mesh(), all, reading.one_axis_a_cut);
  Sharding sharding = {{}, {}, reading.uneven};
  CopyPartial(old, mesh, sharding);
  for (const auto& of_dim : cuts) {
    sharding.split.push_back(AxesOf(mesh, of_dim));
  }
  return Layout::Create(mesh, type, std::move(sharding));
}

// The last device's shard is the smallest.
bool HasEmptyShards(const Layout& layout) {
  return Volume(layout.ShardAt(layout.mesh().device_count() - 1)) == 0;
}

// Blames the nearest split dim at or before `dim`.
ReshapeObstacle Obstacle(const Layout& layout, int dim, const Shape& shape) {
  while (layout.mesh().SizeOf(layout.split(dim)) == 1) {
    dim = (dim + layout.rank() - 1) % layout.rank();
  }
  const std::string subject =
      absl::StrCat(DescribeDim(dim, layout.tensor().dim_names()), " of ",
                   FormatList(layout.shape()), " is split over ",
                   FormatNames(layout.mesh().NamesOf(layout.split(dim))));
  if (!layout.IsPlain()) {
    return {dim, absl::StrCat(subject, ", and no cut of ", FormatList(shape),
                              " was found that keeps its shards; gather that "
                              "dim first, or keep it as it is")};
  }
  return {dim,
          absl::StrCat(subject, layout.Divides(dim) ? "" : " unevenly",
                       ", and its shards are not blocks of ", FormatList(shape),
                       "; gather that dim first, or keep its start and its "
                       "shards' bounds in the new shape")};
}

absl::StatusOr<std::variant<Layout, ReshapeObstacle>> ReshapePlain(
    const Layout& layout, const TensorType& type, Budget& budget) {
  Cuts cuts(type.rank());
  const std::vector<Digit> digits = DigitsOf(layout);
  std::optional<int> cause =
      digits.empty() ? std::nullopt : Deal(digits, type.shape(), cuts);
  if (!cause && layout.IsEven()) {
    return LayoutOf(layout, type, cuts, {layout.uneven()});
  }

  // Uneven cuts may fall elsewhere in a dim of another size, so each try is
  // checked.
  std::optional<Layout> found;
  const auto check = [&](const Cuts& tried) -> absl::StatusOr<bool> {
    const Uneven other = layout.uneven() == Uneven::kFlatCeil
                             ? Uneven::kNestedCeil
                             : Uneven::kFlatCeil;
    for (const Reading reading : {Reading{layout.uneven()}, Reading{other},
                                  Reading{Uneven::kNestedCeil, true}}) {
      absl::StatusOr<Layout> candidate = LayoutOf(layout, type, tried, reading);
      if (!candidate.ok()) return false;
      MP_ASSIGN_OR_RETURN(const bool same,
                          SamePlacement(layout, *candidate, budget));
      if (!same) continue;
      found = *std::move(candidate);
      return true;
    }
    return false;
  };
  if (!cause) MP_RETURN_IF_ERROR(check(cuts).status());
  if (!found && HasEmptyShards(layout)) {
    MP_RETURN_IF_ERROR(GuessCuts(layout, type.shape(), budget, check));
  }
  if (found) return *std::move(found);
  if (!cause) {
    cause = std::ranges::find_if(digits, [](const Digit& digit) {
              return digit.uneven != Uneven::kReject;
            })->dim;
  }
  return Obstacle(layout, *cause, type.shape());
}

}  // namespace

absl::StatusOr<std::variant<Layout, ReshapeObstacle>> Reshape(
    const Layout& layout, Shape shape, std::vector<std::string> dim_names,
    Budget& budget, bool allow_strided) {
  MP_RETURN_IF_ERROR(budget.limits().rank.Check(
      "shape", std::max(shape.size(), dim_names.size())));
  MP_ASSIGN_OR_RETURN(
      const TensorType type,
      ReshapedType(layout.tensor(), std::move(shape), std::move(dim_names)));
  if (type.shape() == layout.shape()) {
    TensorDescription renamed = layout.tensor().Description();
    renamed.dim_names = type.dim_names();
    MP_ASSIGN_OR_RETURN(TensorType same, TensorType::Create(renamed));
    return Layout::Create(layout.mesh(), std::move(same), layout.sharding());
  }
  if (type.element_count() == 0) {
    return LayoutOf(layout, type, Cuts(type.rank()), {layout.uneven()});
  }
  const Layout simple = Simplified(layout);
  // Only this way keeps the parts of the dims that stay.
  std::variant<Layout, int> general = 0;
  const bool may_be_strided = allow_strided || !layout.IsPlain();
  if (may_be_strided || !layout.tensor().parts().empty()) {
    MP_ASSIGN_OR_RETURN(general, ReshapeWithAnyCuts(layout, type, budget));
  }
  const Layout* found = std::get_if<Layout>(&general);
  if (found && found->IsPlain()) return *found;
  if (simple.IsPlain()) {
    MP_ASSIGN_OR_RETURN(auto plain, ReshapePlain(simple, type, budget));
    if (!found || !may_be_strided || std::holds_alternative<Layout>(plain)) {
      return plain;
    }
  }
  if (found) return *found;
  return Obstacle(layout, std::get<int>(general), type.shape());
}

}  // namespace meshplan::algebra
