#ifndef MESHPLAN_CORE_LAYOUT_SHARD_LIST_H_
#define MESHPLAN_CORE_LAYOUT_SHARD_LIST_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/dim_cut.h"
#include "core/layout/layout.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {

// The boxes of a layout's devices, in mesh order and then in the order of the
// local tensor. An empty shard has one empty box. The list is never stored, and
// only axes along which the count of boxes changes are visited.
class ShardList {
 public:
  struct Item {
    int64_t position;
    Box box;
    Shape local_offset;  // Empty for a device's only box.
  };

  // Of the devices at `positions`, which ascend, or without any of all.
  // `layout` must outlive the list.
  static absl::StatusOr<ShardList> Create(const Layout& layout,
                                          std::vector<int64_t> positions,
                                          Budget& budget);

  int64_t size() const { return size_; }
  // It is fastest for ascending indices.
  absl::StatusOr<Item> At(int64_t index, Budget& budget);

 private:
  ShardList(const Layout& layout, std::vector<int64_t> positions)
      : layout_(&layout), positions_(std::move(positions)) {}

  absl::Status CountBoxes(Budget& budget);
  // Makes the device at `position` the open one, and counts its boxes.
  absl::StatusOr<int64_t> Open(int64_t position, Budget& budget);
  // The position that holds item `index`, and which of its boxes that is.
  std::pair<int64_t, int64_t> Locate(int64_t index) const;

  const Layout* layout_;
  std::vector<int64_t> positions_;
  int64_t size_ = 0;
  AxisList varying_;  // The count of boxes changes only along these.
  // Running counts from 0: by chosen position, or over the varying axes.
  std::vector<int64_t> counts_;
  std::optional<int64_t> open_;
  int64_t open_count_ = 0;
  std::vector<Runs> runs_;
  std::vector<Shape> local_offsets_;  // Of each run.
};

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_SHARD_LIST_H_
