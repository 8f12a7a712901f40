#include "core/algebra/strided_reshape.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/algebra/compare.h"
#include "core/algebra/digits.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/layout/dim_digits.h"
#include "core/layout/layout.h"
#include "core/layout/respell.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {
namespace {

// Carries the cuts over, for one range of matching dims at a time.
class CutCarrier {
 public:
  CutCarrier(const Layout& layout, const TensorType& type)
      : layout_(layout), tensor_(type.Description()), cuts_(type.rank()) {}

  // Gives the old dim that prevents it.
  std::optional<int> Carry(Range from, Range to) {
    std::vector<int> cut_dims;
    bool regular = true;
    for (int dim = from.begin; dim < from.end; ++dim) {
      if (layout_.mesh().SizeOf(layout_.split(dim)) > 1)
        cut_dims.push_back(dim);
      regular = regular && DigitsOfDim(layout_, dim);
    }
    if (from.size() == 1 && to.size() == 1) {
      Scale(from.begin, to.begin);
      return std::nullopt;
    }
    if (cut_dims.empty() || (regular && Deal(from, to))) return std::nullopt;
    if (regular || cut_dims.size() > 1 || cut_dims[0] != from.begin ||
        to.empty() || !Scale(from.begin, to.begin)) {
      return cut_dims.back();
    }
    scaled_.push_back(from.begin);
    return std::nullopt;
  }

  // Old dims whose cuts may fall elsewhere in a dim of another size.
  const std::vector<int>& scaled() const { return scaled_; }

  absl::StatusOr<Layout> Finish() const {
    std::vector<PositionDigit> digits;
    for (const auto& of_dim : cuts_) {
      for (const auto& [digit, cut] : of_dim) digits.push_back(digit);
    }
    const Mesh mesh = MeshFor(layout_.mesh(), digits);
    Sharding sharding = {{}, {}, layout_.uneven()};
    CopyPartial(layout_, mesh, sharding);
    for (const auto& of_dim : cuts_) {
      AxisList& axes = sharding.split.emplace_back();
      for (const auto& [digit, cut] : of_dim) {
        for (const int axis : AxesOf(mesh, {&digit, 1})) {
          axes.push_back(axis);
          if (cut) sharding.cuts[axis] = *cut;
        }
      }
    }
    MP_ASSIGN_OR_RETURN(TensorType type, TensorType::Create(tensor_));
    return Layout::Create(mesh, std::move(type), std::move(sharding));
  }

 private:
  // Digits go to the new dims in order. One that comes after local digits of
  // its dim is a strided cut.
  bool Deal(Range from, Range to) {
    std::vector<Digit> digits;
    for (int dim = from.begin; dim < from.end; ++dim) {
      AppendDigits(layout_, dim, digits);
    }
    auto digit = digits.begin();
    for (int64_t dim = to.begin; dim < to.end; ++dim) {
      int64_t split_factor = 1;
      for (int64_t room = tensor_.shape[dim]; room > 1;) {
        const int64_t taken = std::min(room, digit->size);
        if (room % taken != 0 || digit->size % taken != 0) return false;
        room /= taken;
        digit->size /= taken;
        if (digit->cuts.empty()) {
          split_factor *= taken;
        } else {
          auto& [position, cut] = cuts_[dim].emplace_back();
          position = {taken, digit->cuts[0].stride * digit->size};
          if (split_factor > 1) cut = Cut{.split_factor = split_factor};
        }
        if (digit->size == 1) ++digit;
      }
    }
    return true;
  }

  // Moves the cuts and parts of `dim` to a dim that begins where it does, with
  // longer or shorter indices.
  bool Scale(int dim, int to) {
    const int64_t old_size = layout_.shape()[dim];
    const int64_t new_size = tensor_.shape[to];
    const auto scaled = [&](int64_t length) -> std::optional<int64_t> {
      const Int128 product = Int128{length} * new_size;
      if (product % old_size != 0) return std::nullopt;
      return product / old_size;
    };
    const Sharding& sharding = layout_.sharding();
    std::vector<DimPart> parts(layout_.tensor().PartsOf(dim).begin(),
                               layout_.tensor().PartsOf(dim).end());
    // What was one index must stay in one piece.
    if (parts.empty()) parts = {{dim, old_size}};
    for (const DimPart& part : parts) {
      const std::optional<int64_t> size = scaled(part.size);
      if (!size) return false;
      tensor_.parts.push_back({to, *size, scaled(part.unit).value_or(1)});
    }
    bool after_cut = false;
    for (const int axis : layout_.split(dim)) {
      if (layout_.mesh().size(axis) == 1) continue;
      auto& [position, cut] = cuts_[to].emplace_back();
      position = {layout_.mesh().size(axis), layout_.mesh().stride(axis)};
      if (const Cut* old = sharding.CutOf(axis)) {
        cut = *old;
        after_cut = true;
      } else if (after_cut && old_size != new_size) {
        cut = Cut();
      }
      for (size_t i = 0; cut && i < cut->bounds.size(); ++i) {
        const std::optional<int64_t> bound = scaled(cut->bounds[i]);
        if (!bound) return false;
        cut->bounds[i] = *bound;
      }
    }
    return true;
  }

  const Layout& layout_;
  TensorDescription tensor_;
  // By new dim.
  std::vector<std::vector<std::pair<PositionDigit, std::optional<Cut>>>> cuts_;
  std::vector<int> scaled_;
};

}  // namespace

absl::StatusOr<std::variant<Layout, int>> ReshapeWithAnyCuts(
    const Layout& layout, const TensorType& type, Budget& budget) {
  CutCarrier carrier(layout, type);
  for (const auto& [from, to] : MatchDims(layout.shape(), type.shape())) {
    if (const std::optional<int> dim = carrier.Carry(from, to)) return *dim;
  }
  absl::StatusOr<Layout> reshaped = carrier.Finish();
  if (carrier.scaled().empty()) return reshaped;
  if (reshaped.ok()) {
    MP_ASSIGN_OR_RETURN(const bool same,
                        SamePlacement(layout, *reshaped, budget));
    if (same) return reshaped;
  }
  return carrier.scaled()[0];
}

}  // namespace meshplan::algebra
