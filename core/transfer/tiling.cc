#include "core/transfer/tiling.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/layout/dim_cut.h"
#include "core/layout/layout.h"
#include "core/mesh/grouping.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::transfer {

absl::StatusOr<Tiling> Tiling::OfWholeTensor(const Layout& layout,
                                             Budget& budget) {
  const Mesh& mesh = layout.mesh();
  Tiling tiling;
  for (int dim = 0; dim < layout.rank(); ++dim) {
    const AxisList& axes = layout.split(dim);
    MP_RETURN_IF_ERROR(
        budget.Reserve(std::min(mesh.SizeOf(axes), layout.shape()[dim]) + 2,
                       2 * sizeof(Piece)));
    std::vector<Piece>& pieces = tiling.dims_.emplace_back();
    for (int64_t index = 0; index < mesh.SizeOf(axes); ++index) {
      MP_RETURN_IF_ERROR(budget.Spend(20 + 20 * axes.size()));
      int64_t position = 0;
      int64_t rest = index;
      for (auto axis = axes.rbegin(); axis != axes.rend();
           rest /= mesh.size(*axis++)) {
        position += rest % mesh.size(*axis) * mesh.stride(*axis);
      }
      if (layout.IsPlain(dim)) {
        const Range range = layout.RangeAt(position, dim);
        if (!range.empty()) pieces.push_back({range, position});
        continue;
      }
      MP_ASSIGN_OR_RETURN(const Runs runs,
                          layout.RunsAt(position, dim, budget));
      MP_RETURN_IF_ERROR(budget.limits().list_length.Check(
          "pieces of a dim", pieces.size() + runs.size()));
      MP_RETURN_IF_ERROR(budget.Reserve(runs.size(), 4 * sizeof(Piece)));
      for (const Range& run : runs) pieces.push_back({run, position});
    }
    if (!layout.IsPlain(dim)) {
      MP_RETURN_IF_ERROR(budget.Spend(100 * pieces.size()));
      std::ranges::sort(pieces, {},
                        [](const Piece& piece) { return piece.range.begin; });
    }
    tiling.tile_count_ *= std::ssize(pieces);
  }
  const Grouping replicas(mesh, layout.ReplicatedAxes());
  MP_RETURN_IF_ERROR(budget.Reserve(replicas.group_size(), sizeof(int64_t)));
  MP_RETURN_IF_ERROR(budget.Spend(5 * replicas.group_size()));
  tiling.replica_offsets_.reserve(replicas.group_size());
  for (int64_t i = 0; i < replicas.group_size(); ++i) {
    tiling.replica_offsets_.push_back(replicas.MemberOffset(i));
  }
  return tiling;
}

std::vector<int64_t> Tiling::BlockBounds(const Tiling& a, const Tiling& b,
                                         size_t dim) {
  // A block ends where a device's second piece in it would begin. A transfer
  // would end there anyway, so blocks add none.
  const auto reach = [dim](const Tiling& tiling, int64_t begin, int64_t end) {
    absl::flat_hash_set<int64_t> holders;
    const Range pieces = tiling.PiecesIn(dim, {begin, end});
    for (int64_t i = pieces.begin; i < pieces.end; ++i) {
      const Piece& piece = tiling.dims_[dim][i];
      if (!holders.insert(piece.position).second) return piece.range.begin;
    }
    return end;
  };
  const int64_t size = a.dims_[dim].back().range.end;
  std::vector<int64_t> bounds = {0};
  for (const Tiling* tiling : {&a, &b}) {
    for (int64_t bound = 0; bound < size;) {
      bound = reach(*tiling, bound, size);
      bounds.push_back(bound);
    }
  }
  std::ranges::sort(bounds);
  bounds.erase(std::ranges::unique(bounds).begin(), bounds.end());
  return bounds;
}

absl::StatusOr<Tiling> Tiling::Within(const Box& block, Budget& budget) const {
  Tiling tiling;
  int64_t items = replica_count();
  for (size_t dim = 0; dim < block.size(); ++dim) {
    const Range inside = PiecesIn(dim, block[dim]);
    std::vector<Piece>& pieces = tiling.dims_.emplace_back(
        dims_[dim].begin() + inside.begin, dims_[dim].begin() + inside.end);
    for (Piece& piece : pieces) piece.range = piece.range.Intersect(block[dim]);
    tiling.tile_count_ *= inside.size();
    items += inside.size();
  }
  tiling.replica_offsets_ = replica_offsets_;
  MP_RETURN_IF_ERROR(budget.Reserve(items, sizeof(Piece)));
  MP_RETURN_IF_ERROR(budget.Spend(200 + 5 * items));
  return tiling;
}

absl::StatusOr<std::vector<std::pair<Tiling, Tiling>>> Tiling::OfBlocks(
    const Layout& source, const Layout& target, Budget& budget) {
  MP_ASSIGN_OR_RETURN(Tiling from, OfWholeTensor(source, budget));
  MP_ASSIGN_OR_RETURN(Tiling to, OfWholeTensor(target, budget));
  std::vector<std::pair<Tiling, Tiling>> blocks;
  if ((source.IsPlain() && target.IsPlain()) || from.tile_count() == 0) {
    blocks.emplace_back(std::move(from), std::move(to));
    return blocks;
  }
  std::vector<std::vector<int64_t>> bounds;
  int64_t count = 1;
  for (int dim = 0; dim < source.rank(); ++dim) {
    count *= std::ssize(bounds.emplace_back(BlockBounds(from, to, dim))) - 1;
  }
  MP_RETURN_IF_ERROR(
      budget.limits().list_length.Check("boxes of a shard", count));
  MP_RETURN_IF_ERROR(budget.Reserve(count, 1024));
  Box block(source.rank());
  for (int64_t index = 0; index < count; ++index) {
    int64_t rest = index;
    for (int dim = source.rank(); dim-- > 0;) {
      const int64_t along = std::ssize(bounds[dim]) - 1;
      block[dim] = {bounds[dim][rest % along], bounds[dim][rest % along + 1]};
      rest /= along;
    }
    MP_ASSIGN_OR_RETURN(Tiling held, from.Within(block, budget));
    MP_ASSIGN_OR_RETURN(Tiling wanted, to.Within(block, budget));
    blocks.emplace_back(std::move(held), std::move(wanted));
  }
  return blocks;
}

int64_t Tiling::Locate(int64_t tile, Box& box) const {
  box.resize(dims_.size());
  int64_t position = 0;
  for (size_t dim = dims_.size(); dim-- > 0; tile /= std::ssize(dims_[dim])) {
    const Piece& piece = dims_[dim][tile % std::ssize(dims_[dim])];
    box[dim] = piece.range;
    position += piece.position;
  }
  return position;
}

Range Tiling::PiecesIn(size_t dim, Range range) const {
  const std::vector<Piece>& pieces = dims_[dim];
  const auto first = std::ranges::partition_point(
      pieces,
      [&](const Piece& piece) { return piece.range.end <= range.begin; });
  const auto end = std::partition_point(
      first, pieces.end(),
      [&](const Piece& piece) { return piece.range.begin < range.end; });
  return {first - pieces.begin(), end - pieces.begin()};
}

int64_t Tiling::OverlapCount(const Box& box) const {
  int64_t count = 1;
  for (size_t dim = 0; dim < box.size(); ++dim) {
    count *= PiecesIn(dim, box[dim]).size();
  }
  return count;
}

absl::btree_map<int64_t, int64_t> Tiling::CutsByShare(size_t dim,
                                                      Range range) const {
  absl::btree_map<int64_t, int64_t> counts;
  const Range pieces = PiecesIn(dim, range);
  for (int64_t i = pieces.begin; i < pieces.end; ++i) {
    ++counts[dims_[dim][i].range.Intersect(range).size()];
  }
  return counts;
}

}  // namespace meshplan::transfer
