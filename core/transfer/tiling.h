#ifndef MESHPLAN_CORE_TRANSFER_TILING_H_
#define MESHPLAN_CORE_TRANSFER_TILING_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::transfer {

// The boxes that a layout's devices hold of one block of the tensor, numbered
// row-major. They partition the block, each is held by one group of replicas,
// and no device holds two.
class Tiling {
 public:
  // Cuts the tensor into blocks of which a device holds at most one box in each
  // layout, and gives both tilings of each. Plain layouts make one block.
  static absl::StatusOr<std::vector<std::pair<Tiling, Tiling>>> OfBlocks(
      const Layout& source, const Layout& target, Budget& budget);

  int64_t tile_count() const { return tile_count_; }
  int64_t replica_count() const { return replica_offsets_.size(); }
  // Added to a tile's first position, they give its holders in mesh order.
  const std::vector<int64_t>& replica_offsets() const {
    return replica_offsets_;
  }

  // Overwrites `box`, and gives the tile's first position.
  int64_t Locate(int64_t tile, Box& box) const;

  int64_t OverlapCount(const Box& box) const;

  // Along one dim: how many cuts share how many indices with `range`.
  absl::btree_map<int64_t, int64_t> CutsByShare(size_t dim, Range range) const;

  // Calls `visit(tile, first position, shared elements)` for each tile that a
  // box inside the tensor overlaps. Binary searches find them.
  template <typename Visit>
  void ForEachOverlap(const Box& box, const Visit& visit) const {
    absl::InlinedVector<Range, 6> pieces;
    for (size_t dim = 0; dim < box.size(); ++dim) {
      pieces.push_back(PiecesIn(dim, box[dim]));
    }
    Descend(box, pieces.data(), 0, 0, 0, 1, visit);
  }

 private:
  struct Piece {
    Range range;
    int64_t position;
  };

  static absl::StatusOr<Tiling> OfWholeTensor(const Layout& layout,
                                              Budget& budget);
  // The places where `dim` is cut into blocks, with both of its ends.
  static std::vector<int64_t> BlockBounds(const Tiling& a, const Tiling& b,
                                          size_t dim);
  absl::StatusOr<Tiling> Within(const Box& block, Budget& budget) const;

  Range PiecesIn(size_t dim, Range range) const;

  template <typename Visit>
  void Descend(const Box& box, const Range* pieces, size_t dim, int64_t tile,
               int64_t position, int64_t shared, const Visit& visit) const {
    if (dim == box.size()) return visit(tile, position, shared);
    for (int64_t i = pieces[dim].begin; i < pieces[dim].end; ++i) {
      const Piece& piece = dims_[dim][i];
      Descend(box, pieces, dim + 1, tile * std::ssize(dims_[dim]) + i,
              position + piece.position,
              shared * piece.range.Intersect(box[dim]).size(), visit);
    }
  }

  std::vector<std::vector<Piece>> dims_;
  std::vector<int64_t> replica_offsets_;
  int64_t tile_count_ = 1;
};

inline Box Intersection(Box a, const Box& b) {
  for (size_t dim = 0; dim < a.size(); ++dim) a[dim] = a[dim].Intersect(b[dim]);
  return a;
}

inline int64_t SharedVolume(const Box& a, const Box& b) {
  int64_t volume = 1;
  for (size_t dim = 0; dim < a.size(); ++dim) {
    volume *= a[dim].Intersect(b[dim]).size();
  }
  return volume;
}

}  // namespace meshplan::transfer

#endif  // MESHPLAN_CORE_TRANSFER_TILING_H_
