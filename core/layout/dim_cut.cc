#include "core/layout/dim_cut.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/base/violations.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/dim_names.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {
namespace {

// These bound the lengths that a check has to follow.
constexpr int kMaxUnevenStridedCuts = 6;
constexpr size_t kMaxSizesBeforeStrides = 256;

// The `index`th of `count` pieces of ceil(size / count).
Range Piece(Range whole, int64_t count, int64_t index) {
  const int64_t piece = CeilDiv(whole.size(), count);
  const int64_t begin =
      whole.begin + std::min(SaturatingMul(index, piece), whole.size());
  return {begin, begin + std::min(piece, whole.end - begin)};
}

// torch.chunk makes `count` chunks of `size`, and then one of `rest`.
struct Chunks {
  Chunks(int64_t length, int64_t split_factor)
      : size(CeilDiv(length, split_factor)),
        count(size == 0 ? 0 : length / size),
        rest(length - count * size) {}

  // What the `index`th of `pieces` devices gets of all chunks together.
  int64_t ShareOf(int64_t pieces, int64_t index) const {
    return count * Piece({0, size}, pieces, index).size() +
           Piece({0, rest}, pieces, index).size();
  }

  int64_t size;
  int64_t count;
  int64_t rest;
};

int64_t LengthOf(const Runs& runs) {
  int64_t length = 0;
  for (const Range& run : runs) length += run.size();
  return length;
}

// The indices of `held` that stand at the places `kept`.
Runs Select(const Runs& held, const Runs& kept) {
  Runs selected;
  auto run = held.begin();
  int64_t passed = 0;
  for (Range places : kept) {
    while (!places.empty()) {
      while (passed + run->size() <= places.begin) passed += run++->size();
      const int64_t first = run->begin + (places.begin - passed);
      const int64_t count = std::min(places.size(), run->end - first);
      AppendRun({first, first + count}, selected);
      places.begin += count;
    }
  }
  return selected;
}

}  // namespace

void AppendRun(Range range, Runs& runs) {
  if (range.empty()) return;
  if (!runs.empty() && runs.back().end == range.begin) {
    runs.back().end = range.end;
  } else {
    runs.push_back(range);
  }
}

void CheckDivides(std::span<const Axis> axes, const AxisList& split,
                  const TensorDescription& tensor, int dim,
                  Violations& violations) {
  const int64_t size = tensor.shape[dim];
  std::optional<int64_t> pieces = 1;
  for (auto axis = split.begin(); axis != split.end(); ++axis) {
    if (axes[*axis].size < 1 || !pieces) return;
    if (std::find(split.begin(), axis, *axis) == axis) {
      pieces = CheckedMul(*pieces, axes[*axis].size);
    }
  }
  if (size < 0 || !pieces || size % *pieces == 0) return;
  std::vector<Axis> used;
  for (int axis : split) used.push_back(axes[axis]);
  const int64_t below = size - size % *pieces;
  const std::optional<int64_t> above = CheckedAdd(below, *pieces);
  const std::string nearest = below > 0 && above
                                  ? absl::StrCat(below, " or ", *above)
                                  : absl::StrCat(above.value_or(below));
  violations.Add("NOT_DIVISIBLE", Indexed("shape", dim),
                 DescribeDim(dim, tensor.dim_names), " has size ", size,
                 ", which does not divide into ", *pieces, " shards (",
                 FormatAxes(used), "); use size ", nearest,
                 ", or allow uneven shards");
}

Range CutDim(const Mesh& mesh, std::span<const int> axes, Uneven uneven,
             int64_t size, int64_t position) {
  Range range = {0, size};
  if (uneven == Uneven::kNestedCeil) {
    for (int axis : axes) {
      range = Piece(range, mesh.size(axis), mesh.Coordinate(position, axis));
    }
    return range;
  }
  int64_t index = 0;
  for (int axis : axes) {
    index = index * mesh.size(axis) + mesh.Coordinate(position, axis);
  }
  return Piece(range, mesh.SizeOf(axes), index);
}

bool UnevenRulesAgree(const Mesh& mesh, std::span<const int> axes,
                      int64_t size) {
  if (axes.empty()) return true;
  // Flat shards are full until the dim runs out. Nested ones are so if each cut
  // gives the pieces that the flat rule would, or leaves all in the first.
  const int64_t shard = CeilDiv(size, mesh.SizeOf(axes));
  int64_t rest = size;
  for (size_t i = 0; i < axes.size() && rest > 0; ++i) {
    const int64_t nested = CeilDiv(rest, mesh.size(axes[i]));
    const int64_t flat = SaturatingMul(shard, mesh.SizeOf(axes.subspan(i + 1)));
    if (nested != std::min(flat, rest)) return false;
    rest %= flat;
  }
  return true;
}

// Follows the set of lengths that devices hold from cut to cut. The first
// device's is not always the longest: of 9 indices in 3 chunks, the first of 2
// devices gets 6, and of 10 only 5.
class DimCut::Checker {
 public:
  Checker(const DimCut& cut, std::span<const Axis> axes, std::string_view field,
          Violations& violations)
      : cut_(cut),
        axes_(axes),
        field_(field),
        violations_(violations),
        lengths_({cut.tensor_.shape()[cut.dim_]}) {}

  DimProfile Run() {
    const size_t earlier = violations_.size();
    bool has_cuts = false;
    for (const Stage& stage : cut_.stages_) {
      has_cuts |= stage.cut != nullptr;
      if (cut_.CutsParts(stage)) {
        ByParts(stage);
      } else if (stage.cut) {
        ByCut(stage);
      } else {
        ByRule(stage);
      }
      if (violations_.size() > earlier) break;
    }
    profile_.max_length = *lengths_.rbegin();
    if (has_cuts && !profile_.even && cut_.uneven_ == Uneven::kFlatCeil) {
      profile_.plain = false;
    }
    return profile_;
  }

 private:
  int64_t SizeOf(const Stage& stage) const {
    int64_t product = 1;
    for (const int axis : stage.axes) {
      product = SaturatingMul(product, axes_[axis].size);
    }
    return product;
  }

  std::string Dim() const {
    return DescribeDim(cut_.dim_, cut_.tensor_.dim_names());
  }

  std::string AxesOf(const Stage& stage) const {
    std::vector<Axis> used;
    for (const int axis : stage.axes) used.push_back(axes_[axis]);
    return FormatAxes(used);
  }

  template <typename... Parts>
  void Refuse(const Parts&... why) {
    violations_.Add("BAD_CUT", field_, why...);
  }

  void ByParts(const Stage& stage) {
    const int64_t pieces = SizeOf(stage);
    int64_t longest = 0;
    for (const DimPart& part : cut_.parts_) {
      longest += CeilDiv(part.unit_count(), pieces) * part.unit;
      if (part.unit_count() % pieces == 0) continue;
      if (std::exchange(profile_.even, false) &&
          cut_.uneven_ == Uneven::kReject) {
        violations_.Add("NOT_DIVISIBLE", Indexed("shape", cut_.dim_), Dim(),
                        " has ", cut_.parts_.size() > 1 ? "a part of " : "",
                        part.unit > 1 ? absl::StrCat(part.unit_count(),
                                                     " units of ", part.unit)
                                      : absl::StrCat("size ", part.size),
                        ", which cannot be divided into ", pieces, " shards (",
                        AxesOf(stage), "); use a divisor of ",
                        part.unit_count(), ", or allow uneven shards");
      }
    }
    // Plain cuts keep the longest share the longest, so only it is followed.
    lengths_ = {longest};
    knows_all_lengths_ = profile_.even;
    profile_.plain = pieces == 1 || (cut_.parts_.size() == 1 && profile_.even);
  }

  void ByRule(const Stage& stage) {
    if (!cut_.parts_.empty() && SizeOf(stage) > 1) {
      return Refuse(AxesOf(stage), " cannot cut the parts of ", Dim(),
                    " after an axis that ignores them; put it first, or write "
                    "plain(...) around it");
    }
    if (cut_.uneven_ != Uneven::kNestedCeil) {
      return Spread(stage, SizeOf(stage), 1);
    }
    for (const int axis : stage.axes) Spread(stage, axes_[axis].size, 1);
  }

  void ByCut(const Stage& stage) {
    const auto& [split_factor, bounds] = *stage.cut;
    const int64_t pieces = SizeOf(stage);
    if (split_factor < 1 || (split_factor > 1 && !bounds.empty())) {
      return violations_.Add("BAD_SPLIT_FACTOR", field_, "split_factor ",
                             split_factor, " of ", AxesOf(stage),
                             " must be at least 1, and 1 with sizes");
    }
    if (!stage.cut->IsPlain()) {
      if (!knows_all_lengths_) {
        return Refuse(AxesOf(stage), " follows an uneven cut of the parts of ",
                      Dim(), ", where only plain(...) may stand");
      }
      profile_.plain = false;
    }
    if (bounds.empty()) {
      if (pieces > 1) Spread(stage, pieces, split_factor);
      if (split_factor > 1 && !profile_.even &&
          ++uneven_strided_cuts_ > kMaxUnevenStridedCuts) {
        Refuse(Dim(), " has more than ", kMaxUnevenStridedCuts,
               " uneven strided cuts");
      }
    } else if (std::ssize(bounds) - 1 != pieces || bounds[0] != 0 ||
               !std::ranges::is_sorted(bounds)) {
      Refuse(bounds.size() - 1, " sizes are given for ", AxesOf(stage),
             "; give one for each of its devices, none negative");
    } else if (lengths_.size() > 1) {
      Refuse("the sizes of ", AxesOf(stage), " follow an uneven cut of ", Dim(),
             "; put them first");
    } else if (bounds.back() != *lengths_.begin()) {
      Refuse("the sizes of ", AxesOf(stage), " add up to ", bounds.back(),
             ", but there are ", *lengths_.begin(), " indices of ", Dim(),
             " to cut");
    } else {
      BySizes(stage);
    }
  }

  void BySizes(const Stage& stage) {
    const std::vector<int64_t> sizes = stage.cut->Sizes();
    const auto [shortest, longest] = std::ranges::minmax(sizes);
    profile_.even &= shortest == longest;
    int64_t later_pieces = 1;
    bool plain_later = true;
    for (const Stage& later :
         std::span(cut_.stages_).subspan(&stage - cut_.stages_.data() + 1)) {
      later_pieces = SaturatingMul(later_pieces, SizeOf(later));
      plain_later &= !later.cut || later.cut->IsPlain();
    }
    // Before plain cuts, only the longest and one that they do not divide
    // count.
    lengths_ = {longest};
    for (const int64_t size : sizes) {
      if (!plain_later || (lengths_.size() == 1 && size % later_pieces != 0)) {
        lengths_.insert(size);
      }
      if (lengths_.size() > kMaxSizesBeforeStrides) {
        return Refuse("only plain cuts may follow the more than ",
                      kMaxSizesBeforeStrides, " different sizes of ",
                      AxesOf(stage));
      }
    }
  }

  void Spread(const Stage& stage, int64_t pieces, int64_t split_factor) {
    const int64_t divisor = SaturatingMul(pieces, split_factor);
    std::set<int64_t> shares;
    for (const int64_t length : lengths_) {
      if (length % divisor != 0) {
        profile_.even = false;
        if (cut_.uneven_ == Uneven::kReject) {
          return violations_.Add("NOT_DIVISIBLE", Indexed("shape", cut_.dim_),
                                 length, " indices of ", Dim(),
                                 " do not divide into ", divisor, " pieces (",
                                 AxesOf(stage),
                                 "); change the size, or allow uneven shards");
        }
      }
      // Shares change only where the whole pieces of a chunk run out.
      const Chunks chunks(length, split_factor);
      const int64_t whole = Chunks(chunks.size, pieces).count;
      const int64_t whole_of_rest = Chunks(chunks.rest, pieces).count;
      for (const int64_t index : {int64_t{0}, whole, SaturatingAdd(whole, 1),
                                  whole_of_rest, whole_of_rest + 1}) {
        if (index < pieces) shares.insert(chunks.ShareOf(pieces, index));
      }
    }
    lengths_ = std::move(shares);
  }

  const DimCut& cut_;
  std::span<const Axis> axes_;
  std::string_view field_;
  Violations& violations_;
  std::set<int64_t> lengths_;
  bool knows_all_lengths_ = true;
  int uneven_strided_cuts_ = 0;
  DimProfile profile_;
};

DimCut::DimCut(const Sharding& sharding, const TensorType& tensor, int dim)
    : tensor_(tensor),
      dim_(dim),
      uneven_(sharding.uneven),
      parts_(tensor.PartsOf(dim)) {
  for (const int& axis : sharding.split[dim]) {
    const Cut* cut = sharding.CutOf(axis);
    if (cut || stages_.empty() || stages_.back().cut) {
      stages_.push_back({{&axis, 1}, cut});
    } else {
      stages_.back().axes = {stages_.back().axes.data(), &axis + 1};
    }
  }
}

DimProfile DimCut::Check(std::span<const Axis> axes, std::string_view field,
                         Violations& violations) const {
  return Checker(*this, axes, field, violations).Run();
}

int64_t DimCut::max_run_count() const {
  // Two lists of runs have no more runs in common than they have together.
  int64_t count = 1 + std::ssize(parts_);
  for (const Stage& stage : stages_) {
    if (!stage.cut) continue;
    count = SaturatingAdd(
        count, std::min(stage.cut->split_factor, tensor_.shape()[dim_]));
  }
  return count;
}

Runs DimCut::Kept(const Stage& stage, int64_t length, const Mesh& mesh,
                  int64_t position) const {
  Runs kept;
  if (CutsParts(stage)) {
    int64_t begin = 0;
    for (const DimPart& part : parts_) {
      const Range units =
          CutDim(mesh, stage.axes, uneven_, part.unit_count(), position);
      AppendRun(
          {begin + units.begin * part.unit, begin + units.end * part.unit},
          kept);
      begin += part.size;
    }
  } else if (!stage.cut) {
    AppendRun(CutDim(mesh, stage.axes, uneven_, length, position), kept);
  } else if (const int64_t index = mesh.Coordinate(position, stage.axes[0]);
             !stage.cut->bounds.empty()) {
    AppendRun({stage.cut->bounds[index], stage.cut->bounds[index + 1]}, kept);
  } else {
    const int64_t chunk = CeilDiv(length, stage.cut->split_factor);
    for (int64_t begin = 0; begin < length;) {
      const Range whole = {begin, begin + std::min(chunk, length - begin)};
      AppendRun(Piece(whole, mesh.size(stage.axes[0]), index), kept);
      begin = whole.end;
    }
  }
  return kept;
}

Runs DimCut::RunsAt(const Mesh& mesh, int64_t position) const {
  Runs runs;
  AppendRun({0, tensor_.shape()[dim_]}, runs);
  for (const Stage& stage : stages_) {
    runs = Select(runs, Kept(stage, LengthOf(runs), mesh, position));
  }
  return runs;
}

int64_t DimCut::LengthAt(const Mesh& mesh, int64_t position) const {
  int64_t length = tensor_.shape()[dim_];
  for (const Stage& stage : stages_) {
    const int axis = stage.axes[0];
    length =
        stage.cut && stage.cut->bounds.empty()
            ? Chunks(length, stage.cut->split_factor)
                  .ShareOf(mesh.size(axis), mesh.Coordinate(position, axis))
            : LengthOf(Kept(stage, length, mesh, position));
  }
  return length;
}

}  // namespace meshplan
