#ifndef MESHPLAN_CORE_LAYOUT_LAYOUT_H_
#define MESHPLAN_CORE_LAYOUT_LAYOUT_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/violations.h"
#include "core/layout/dim_cut.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {

// Adds the faults of `sharding`, whose axes were written in `field`. Sizes that
// are themselves faulty are passed over.
void CheckSharding(std::span<const Axis> axes, const TensorDescription& tensor,
                   const Sharding& sharding, std::string_view field,
                   Violations& violations);

// A valid placement of a tensor on a mesh. See description.h for making one
// from a framework's notation. A shard is the product of one set of indices for
// each dim, so it may be several boxes.
class Layout {
 public:
  // Faults are INVALID_ARGUMENT.
  static absl::StatusOr<Layout> Create(Mesh mesh, TensorType tensor,
                                       Sharding sharding);

  const Mesh& mesh() const { return mesh_; }
  const TensorType& tensor() const { return tensor_; }
  const Shape& shape() const { return tensor_.shape(); }
  int rank() const { return tensor_.rank(); }
  const Sharding& sharding() const { return sharding_; }
  const AxisList& split(int dim) const { return sharding_.split[dim]; }
  // In mesh order.
  const AxisList& partial() const { return sharding_.partial; }
  Uneven uneven() const { return sharding_.uneven; }

  // Whether the dim's size, its axes and the uneven rule alone say how it is
  // cut, into one range for each device.
  bool IsPlain(int dim) const {
    return profiles_.empty() || profiles_[dim].plain;
  }
  bool IsPlain() const;

  bool Divides(int dim) const {
    return profiles_.empty() ? shape()[dim] % mesh_.SizeOf(split(dim)) == 0
                             : profiles_[dim].even;
  }
  bool IsEven() const;

  // The axes that neither split nor are partial, in mesh order.
  AxisList ReplicatedAxes() const;
  int64_t replica_count() const { return mesh_.SizeOf(ReplicatedAxes()); }

  DimCut CutOf(int dim) const { return DimCut(sharding_, tensor_, dim); }
  absl::StatusOr<Runs> RunsAt(int64_t position, int dim, Budget& budget) const;
  // In the order of the local tensor. An empty shard has none.
  absl::StatusOr<std::vector<Box>> BoxesAt(int64_t position,
                                           Budget& budget) const;
  // Of that device's local tensor.
  Shape ShapeAt(int64_t position) const;

  // These two are for plain dims only.
  Range RangeAt(int64_t position, int dim) const {
    CHECK(IsPlain(dim));
    return CutDim(mesh_, split(dim), uneven(), shape()[dim], position);
  }
  Box ShardAt(int64_t position) const;

  // Of the largest shard. Without strided cuts or sizes it is the first.
  Shape LocalShape() const;
  int64_t LocalBytes() const;

 private:
  Layout(Mesh mesh, TensorType tensor, Sharding sharding)
      : mesh_(std::move(mesh)),
        tensor_(std::move(tensor)),
        sharding_(std::move(sharding)) {}

  Mesh mesh_;
  TensorType tensor_;
  Sharding sharding_;
  std::vector<DimProfile> profiles_;  // Per dim; none without cuts and parts.
};

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_LAYOUT_H_
