#include "core/layout/shard_list.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/layout/dim_cut.h"
#include "core/layout/dim_digits.h"
#include "core/layout/layout.h"
#include "core/mesh/grouping.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {

absl::StatusOr<ShardList> ShardList::Create(const Layout& layout,
                                            std::vector<int64_t> positions,
                                            Budget& budget) {
  ShardList list(layout, std::move(positions));
  if (layout.IsPlain()) {
    list.size_ = list.positions_.empty() ? layout.mesh().device_count()
                                         : std::ssize(list.positions_);
  } else {
    MP_RETURN_IF_ERROR(list.CountBoxes(budget));
  }
  return list;
}

absl::Status ShardList::CountBoxes(Budget& budget) {
  const Mesh& mesh = layout_->mesh();
  for (int dim = 0; dim < layout_->rank(); ++dim) {
    // The open device's runs, and their copies while they are cut.
    const int64_t runs = layout_->CutOf(dim).max_run_count();
    MP_RETURN_IF_ERROR(
        budget.limits().list_length.Check("boxes of a shard", runs));
    MP_RETURN_IF_ERROR(budget.Reserve(runs, 4 * sizeof(Range)));
    if (DigitsOfDim(*layout_, dim)) continue;
    varying_.insert(varying_.end(), layout_->split(dim).begin(),
                    layout_->split(dim).end());
  }
  std::ranges::sort(varying_);
  const Grouping kinds(mesh, varying_);
  const bool all = positions_.empty();
  const int64_t count = all ? kinds.group_size() : std::ssize(positions_);
  MP_RETURN_IF_ERROR(budget.limits().group_size.Check(
      "distinct shards whose boxes are counted", count));
  MP_RETURN_IF_ERROR(budget.Reserve(count, 2 * sizeof(int64_t)));
  counts_ = {0};
  for (int64_t i = 0; i < count; ++i) {
    MP_ASSIGN_OR_RETURN(
        const int64_t boxes,
        Open(all ? kinds.MemberOffset(i) : positions_[i], budget));
    counts_.push_back(SaturatingAdd(counts_.back(), boxes));
  }
  size_ = SaturatingMul(counts_.back(), all ? kinds.group_count() : 1);
  if (size_ < kMaxInt64) return absl::OkStatus();
  return InvalidArgument(
      "layout: the count of its boxes overflows 64 bits; name the devices");
}

absl::StatusOr<int64_t> ShardList::Open(int64_t position, Budget& budget) {
  if (open_ == position) return open_count_;
  MP_RETURN_IF_ERROR(budget.Spend(int64_t{100} * layout_->rank()));
  open_.reset();
  open_count_ = 1;
  runs_.resize(layout_->rank());
  local_offsets_.resize(layout_->rank());
  for (int dim = 0; dim < layout_->rank(); ++dim) {
    MP_ASSIGN_OR_RETURN(runs_[dim], layout_->RunsAt(position, dim, budget));
    open_count_ *= std::ssize(runs_[dim]);
    Shape& offsets = local_offsets_[dim] = {0};
    for (const Range& run : runs_[dim]) {
      offsets.push_back(offsets.back() + run.size());
    }
  }
  open_ = position;
  return open_count_ = std::max<int64_t>(open_count_, 1);
}

std::pair<int64_t, int64_t> ShardList::Locate(int64_t index) const {
  const auto entry_with = [this](int64_t item) {
    return std::ranges::upper_bound(counts_, item) - counts_.begin() - 1;
  };
  if (!positions_.empty()) {
    const int64_t entry = entry_with(index);
    return {positions_[entry], index - counts_[entry]};
  }
  // Fixes one coordinate after another. What is still open is a range of the
  // entries, each of which stands for `copies` devices.
  const Mesh& mesh = layout_->mesh();
  int64_t first = 0;
  int64_t entries = std::ssize(counts_) - 1;
  int64_t copies = mesh.device_count() / entries;
  int64_t position = 0;
  for (int axis = 0; axis < mesh.rank(); ++axis) {
    int64_t coordinate = 0;
    if (std::ranges::binary_search(varying_, axis)) {
      entries /= mesh.size(axis);
      coordinate =
          (entry_with(counts_[first] + index / copies) - first) / entries;
      index -=
          (counts_[first + coordinate * entries] - counts_[first]) * copies;
      first += coordinate * entries;
    } else {
      copies /= mesh.size(axis);
      const int64_t each = (counts_[first + entries] - counts_[first]) * copies;
      coordinate = index / each;
      index %= each;
    }
    position += coordinate * mesh.stride(axis);
  }
  return {position, index};
}

absl::StatusOr<ShardList::Item> ShardList::At(int64_t index, Budget& budget) {
  if (counts_.empty()) {
    const int64_t position = positions_.empty() ? index : positions_[index];
    return Item{position, layout_->ShardAt(position), {}};
  }
  auto [position, rest] = Locate(index);
  MP_ASSIGN_OR_RETURN(const int64_t count, Open(position, budget));
  const int rank = layout_->rank();
  Item item = {position, Box(rank), Shape(count > 1 ? rank : 0)};
  const bool empty =
      std::ranges::any_of(runs_, [](const Runs& runs) { return runs.empty(); });
  for (int dim = rank; dim-- > 0;) {
    if (empty) {
      item.box[dim].end = local_offsets_[dim].back();
      continue;
    }
    const int64_t run = rest % std::ssize(runs_[dim]);
    rest /= std::ssize(runs_[dim]);
    item.box[dim] = runs_[dim][run];
    if (count > 1) item.local_offset[dim] = local_offsets_[dim][run];
  }
  return item;
}

}  // namespace meshplan
