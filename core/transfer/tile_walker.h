#ifndef MESHPLAN_CORE_TRANSFER_TILE_WALKER_H_
#define MESHPLAN_CORE_TRANSFER_TILE_WALKER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/tensor/tensor_type.h"
#include "core/transfer/problem.h"

namespace meshplan::transfer {

// Visits the source tiles of one kind at a time, and finds who lacks part of
// the open one.
class TileWalker {
 protected:
  // What tells the open tile's demands apart: the bytes of a box, and the
  // receiver's node if a holder is on it, or else -1.
  using DemandKey = std::pair<int64_t, int32_t>;
  using ReceiverCounts = absl::btree_map<DemandKey, int64_t>;

  TileWalker(const TransferProblem& problem, Budget& budget);

  absl::Status Enter(int32_t kind);
  // After Enter, if CountReceivers is to be given a `before`.
  void NumberReceivers();
  absl::Status Open(int64_t tile);

  // The elements of the open tile that `device` has to hold in the end.
  int64_t WantedBy(int32_t device);

  // The devices that lack part of the open tile.
  int64_t ReceiverCount();

  // Calls `visit(device, elements)` for each of them.
  template <typename Visit>
  absl::Status ForEachReceiver(const Visit& visit) {
    const TransferProblem::Side& target = kind_->target;
    MP_RETURN_IF_ERROR(budget_.Spend(10 * target.tiling.OverlapCount(box_) *
                                     target.tiling.replica_count()));
    target.tiling.ForEachOverlap(
        box_, [&](int64_t, int64_t position, int64_t elements) {
          for (int64_t offset : target.tiling.replica_offsets()) {
            if (const int32_t device = target.devices[position + offset];
                source_tiles_[device] != tile_) {
              visit(device, elements);
            }
          }
        });
    return absl::OkStatus();
  }

  // For a tile with several holders: its receivers by key, or those that come
  // `before` one of them. Many receivers are counted by the sizes of their
  // boxes, without a visit to each.
  absl::StatusOr<ReceiverCounts> CountReceivers(
      std::optional<int32_t> before = std::nullopt);

  DemandKey KeyFor(int32_t receiver, int64_t elements) const;

  const TransferProblem& problem_;
  Budget& budget_;
  std::vector<int32_t> source_tiles_;  // By device; -1 for none.
  std::vector<int32_t> target_tiles_;
  int32_t kind_index_ = 0;
  const TransferProblem::Kind* kind_ = nullptr;
  int64_t tile_ = 0;
  int64_t position_ = 0;
  Box box_;
  Box other_box_;
  std::vector<int32_t> holders_;

 private:
  using Shares = absl::btree_map<int64_t, int64_t>;

  // Adds all devices of the target whose tiles overlap `box`, as if none were
  // near a holder.
  absl::Status AddTargets(const Box& box, ReceiverCounts& counts);
  absl::Status AddTargetsBefore(int32_t receiver, ReceiverCounts& counts);

  absl::flat_hash_set<int32_t> holder_nodes_;
  // By device: its place in the order of ForEachReceiver.
  std::vector<int32_t> turns_;
  // By dim and range, which many tiles have in common.
  absl::btree_map<std::tuple<size_t, int64_t, int64_t>, Shares> shares_;
};

}  // namespace meshplan::transfer

#endif  // MESHPLAN_CORE_TRANSFER_TILE_WALKER_H_
