#include "core/transfer/tile_walker.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/tensor/tensor_type.h"
#include "core/transfer/problem.h"
#include "core/transfer/tiling.h"

namespace meshplan::transfer {

TileWalker::TileWalker(const TransferProblem& problem, Budget& budget)
    : problem_(problem),
      budget_(budget),
      source_tiles_(problem.devices().size(), -1),
      target_tiles_(problem.devices().size(), -1) {}

absl::Status TileWalker::Enter(int32_t kind) {
  if (kind_ != nullptr) {
    TransferProblem::MarkTiles(kind_->source, source_tiles_, /*erase=*/true);
    TransferProblem::MarkTiles(kind_->target, target_tiles_, /*erase=*/true);
  }
  kind_index_ = kind;
  kind_ = &problem_.kinds()[kind];
  shares_.clear();
  TransferProblem::MarkTiles(kind_->source, source_tiles_);
  TransferProblem::MarkTiles(kind_->target, target_tiles_);
  return budget_.Spend(
      15 * (kind_->source.devices.size() + kind_->target.devices.size()));
}

void TileWalker::NumberReceivers() {
  const Tiling& target = kind_->target.tiling;
  turns_.resize(problem_.devices().size());
  // The replicas of a tile take their turns in mesh order.
  std::vector<int32_t> seen(target.tile_count());
  for (const int32_t device : kind_->target.devices) {
    const int32_t tile = target_tiles_[device];
    if (tile < 0) continue;
    turns_[device] = tile * target.replica_count() + seen[tile]++;
  }
}

absl::Status TileWalker::Open(int64_t tile) {
  tile_ = tile;
  position_ = kind_->source.tiling.Locate(tile, box_);
  problem_.LiveHolders(*kind_, position_, holders_);
  holder_nodes_.clear();
  if (problem_.has_nodes() && holders_.size() > 1) {
    for (int32_t holder : holders_) {
      if (const int32_t node = problem_.devices()[holder].node; node >= 0) {
        holder_nodes_.insert(node);
      }
    }
  }
  return budget_.Spend(100 + 20 * kind_->source.tiling.replica_count());
}

int64_t TileWalker::WantedBy(int32_t device) {
  if (target_tiles_[device] < 0) return 0;
  kind_->target.tiling.Locate(target_tiles_[device], other_box_);
  return SharedVolume(box_, other_box_);
}

int64_t TileWalker::ReceiverCount() {
  const Tiling& target = kind_->target.tiling;
  return target.OverlapCount(box_) * target.replica_count() -
         std::ranges::count_if(
             holders_, [this](int32_t holder) { return WantedBy(holder) > 0; });
}

TileWalker::DemandKey TileWalker::KeyFor(int32_t receiver,
                                         int64_t elements) const {
  const int32_t node = problem_.devices()[receiver].node;
  return {elements * kind_->element_bytes,
          holder_nodes_.contains(node) ? node : -1};
}

absl::Status TileWalker::AddTargets(const Box& box, ReceiverCounts& counts) {
  const Tiling& target = kind_->target.tiling;
  Shares boxes = {{kind_->element_bytes, target.replica_count()}};
  for (size_t dim = 0; dim < box.size(); ++dim) {
    const auto [known, is_new] =
        shares_.try_emplace({dim, box[dim].begin, box[dim].end});
    if (is_new) {
      known->second = target.CutsByShare(dim, box[dim]);
      MP_RETURN_IF_ERROR(budget_.Reserve(known->second.size() + 4, 32));
      for (const auto& [share, cuts] : known->second) {
        MP_RETURN_IF_ERROR(budget_.Spend(10 * cuts));
      }
    }
    MP_RETURN_IF_ERROR(
        budget_.Spend(100 * boxes.size() * known->second.size()));
    for (const auto& [bytes, count] : std::exchange(boxes, {})) {
      for (const auto& [share, cuts] : known->second) {
        boxes[bytes * share] += count * cuts;
      }
    }
  }
  for (const auto& [bytes, count] : boxes) counts[{bytes, -1}] += count;
  return absl::OkStatus();
}

absl::Status TileWalker::AddTargetsBefore(int32_t receiver,
                                          ReceiverCounts& counts) {
  const Tiling& target = kind_->target.tiling;
  target.Locate(target_tiles_[receiver], other_box_);
  const Box own = Intersection(box_, other_box_);
  counts[{Volume(own) * kind_->element_bytes, -1}] +=
      turns_[receiver] % target.replica_count();
  // An earlier tile is the receiver's own up to some dim, and lower in that.
  Box box = box_;
  for (size_t dim = 0; dim < box.size(); ++dim) {
    box[dim].end = own[dim].begin;
    if (!box[dim].empty()) MP_RETURN_IF_ERROR(AddTargets(box, counts));
    box[dim] = own[dim];
  }
  return absl::OkStatus();
}

absl::StatusOr<TileWalker::ReceiverCounts> TileWalker::CountReceivers(
    std::optional<int32_t> before) {
  const auto counts_here = [&](int32_t device) {
    return !before || turns_[device] < turns_[*before];
  };
  const Tiling& target = kind_->target.tiling;
  int64_t near = holders_.size();
  for (const int32_t node : holder_nodes_) {
    near += problem_.DevicesOn(node).size();
  }
  ReceiverCounts counts;
  if (target.OverlapCount(box_) * target.replica_count() <= 2 * near) {
    MP_RETURN_IF_ERROR(ForEachReceiver([&](int32_t device, int64_t elements) {
      if (counts_here(device)) ++counts[KeyFor(device, elements)];
    }));
    return counts;
  }
  MP_RETURN_IF_ERROR(before ? AddTargetsBefore(*before, counts)
                            : AddTargets(box_, counts));
  // Holders receive nothing, and their neighbours count under their node.
  MP_RETURN_IF_ERROR(budget_.Spend(50 * near));
  const auto take_out = [&](int32_t device) {
    const int64_t elements = counts_here(device) ? WantedBy(device) : 0;
    if (elements > 0) --counts[{elements * kind_->element_bytes, -1}];
    return elements;
  };
  for (const int32_t holder : holders_) take_out(holder);
  for (const int32_t node : holder_nodes_) {
    for (const int32_t device : problem_.DevicesOn(node)) {
      if (source_tiles_[device] == tile_) continue;
      if (const int64_t elements = take_out(device); elements > 0) {
        ++counts[KeyFor(device, elements)];
      }
    }
  }
  absl::erase_if(counts, [](const auto& entry) { return entry.second == 0; });
  return counts;
}

}  // namespace meshplan::transfer
