#include "core/transfer/transfer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/tensor/tensor_type.h"
#include "core/transfer/problem.h"
#include "core/transfer/senders.h"
#include "core/transfer/tile_walker.h"
#include "core/transfer/tiling.h"

namespace meshplan::transfer {
namespace {

DeviceTotal Largest(const TransferProblem& problem,
                    const std::vector<int64_t>& bytes) {
  const auto largest = std::ranges::max_element(bytes);
  return largest == bytes.end()
             ? DeviceTotal()
             : DeviceTotal{problem.devices()[largest - bytes.begin()].id,
                           *largest};
}

}  // namespace

// Adds up what needs no choice, and collects the demands that do.
class TransferPlan::Surveyor : TileWalker {
 public:
  Surveyor(TransferPlan& plan, Budget& budget)
      : TileWalker(plan.problem_, budget),
        plan_(plan),
        forced_(problem_.devices().size()),
        received_(problem_.devices().size()) {}

  absl::Status Run() {
    int64_t listed = 0;
    for (int32_t kind = 0; kind < std::ssize(problem_.kinds()); ++kind) {
      MP_RETURN_IF_ERROR(Enter(kind));
      for (int32_t device : kind_->target.devices) {
        if (target_tiles_[device] < 0) continue;
        MP_RETURN_IF_ERROR(budget_.Spend(15));
        kind_->target.tiling.Locate(target_tiles_[device], box_);
        received_[device] += Volume(box_) * kind_->bytes_per_element();
      }
      for (int64_t tile = 0; tile < kind_->source.tiling.tile_count(); ++tile) {
        MP_RETURN_IF_ERROR(Open(tile));
        MP_RETURN_IF_ERROR(SurveyTile());
        listed += ReceiverCount() * std::ssize(kind_->tensors);
      }
      plan_.list_ends_.push_back(listed);
    }
    MP_ASSIGN_OR_RETURN(plan_.senders_, ChooseSenders(problem_, plan_.demands_,
                                                      forced_, budget_));
    plan_.totals_.busiest_sender = Largest(problem_, plan_.senders_.sent_bytes);
    plan_.totals_.busiest_receiver = Largest(problem_, received_);
    return absl::OkStatus();
  }

 private:
  absl::Status SurveyTile() {
    TransferTotals& totals = plan_.totals_;
    const int64_t scale = kind_->bytes_per_element();
    // Each element is wanted by as many devices as the target has replicas.
    int64_t lacking =
        Volume(box_) * kind_->target.tiling.replica_count() * scale;
    for (int32_t holder : holders_) {
      const int64_t kept = WantedBy(holder) * scale;
      totals.kept_bytes += kept;
      received_[holder] -= kept;
      lacking -= kept;
    }
    if (holders_.empty()) {
      totals.missing_bytes += lacking;
      return ForEachReceiver([&](int32_t device, int64_t elements) {
        received_[device] -= elements * scale;
      });
    }
    totals.moved_bytes += lacking;
    if (holders_.size() == 1 || lacking == 0) {
      forced_[holders_[0]] += lacking;
      return absl::OkStatus();
    }
    std::vector<Demand>& demands = plan_.demands_;
    const size_t earlier = demands.size();
    MP_ASSIGN_OR_RETURN(const ReceiverCounts counts, CountReceivers());
    for (const auto& [key, receivers] : counts) {
      const auto [bytes, node] = key;
      // Each size begins with its demand without a node.
      if (demands.size() == earlier || demands.back().box_bytes != bytes) {
        demands.push_back({kind_index_, static_cast<int32_t>(tile_),
                           static_cast<int32_t>(holders_.size()), position_,
                           bytes, -1, static_cast<int32_t>(demands.size())});
      }
      if (node >= 0) demands.push_back(demands.back());
      demands.back().node = node;
      demands.back().count = receivers * std::ssize(kind_->tensors);
    }
    MP_RETURN_IF_ERROR(budget_.limits().list_length.Check(
        "kinds of boxes with several holders", demands.size()));
    return budget_.Reserve(demands.size() - earlier, 3 * sizeof(Demand));
  }

  TransferPlan& plan_;
  std::vector<int64_t> forced_;
  std::vector<int64_t> received_;
};

// Walks the list, jumping over the tiles that lie outside the window.
class TransferPlan::Lister : TileWalker {
 public:
  Lister(const TransferPlan& plan, Range window, std::optional<int32_t> device,
         Budget& budget)
      : TileWalker(plan.problem_, budget),
        plan_(plan),
        window_(window),
        device_(device) {}

  absl::StatusOr<Listing> Run() {
    for (int32_t kind = 0; kind < std::ssize(problem_.kinds()); ++kind) {
      if (device_) {
        MP_RETURN_IF_ERROR(ListForDevice(kind));
      } else if (!window_
                      .Intersect({listing_.total_count, plan_.list_ends_[kind]})
                      .empty()) {
        MP_RETURN_IF_ERROR(ListAll(kind));
      }
      if (!device_) listing_.total_count = plan_.list_ends_[kind];
    }
    return std::move(listing_);
  }

 private:
  // The next box of a demand.
  struct Cursor {
    // Passes up to `count` boxes, all of one sender.
    Share Take(int64_t count) {
      const Share taken = {shares[0].sender,
                           std::min(count, shares[0].count - used)};
      used += taken.count;
      if (used == shares[0].count) *this = {shares.subspan(1)};
      return taken;
    }

    std::span<const Share> shares;
    int64_t used = 0;
  };

  absl::Status ListAll(int32_t kind) {
    MP_RETURN_IF_ERROR(Enter(kind));
    for (int64_t tile = 0; tile < kind_->source.tiling.tile_count() &&
                           listing_.total_count < window_.end;
         ++tile) {
      MP_RETURN_IF_ERROR(Open(tile));
      const int64_t end =
          listing_.total_count + ReceiverCount() * std::ssize(kind_->tensors);
      if (end > window_.begin) MP_RETURN_IF_ERROR(ListTile());
      listing_.total_count = end;
    }
    return absl::OkStatus();
  }

  absl::Status ListForDevice(int32_t kind) {
    MP_RETURN_IF_ERROR(Enter(kind));
    const int32_t held = source_tiles_[*device_];
    if (held >= 0 && !problem_.devices()[*device_].lost) {
      MP_RETURN_IF_ERROR(Open(held));
      MP_RETURN_IF_ERROR(ListTile());
    }
    if (target_tiles_[*device_] < 0) return absl::OkStatus();
    if (kind_->source.tiling.replica_count() > 1) NumberReceivers();
    Box wanted;
    kind_->target.tiling.Locate(target_tiles_[*device_], wanted);
    absl::Status status;
    kind_->source.tiling.ForEachOverlap(wanted, [&](int64_t tile, int64_t,
                                                    int64_t) {
      if (tile == held || !status.ok()) return;
      status = Open(tile);
      // Outside the window only the count matters, not who sends.
      const Range listed = {listing_.total_count,
                            listing_.total_count + std::ssize(kind_->tensors)};
      if (holders_.size() > 1 && !window_.Intersect(listed).empty()) {
        return status.Update(ListReceiver(*device_));
      }
      Emit(holders_.empty() ? -1 : holders_[0], *device_,
           {0, std::ssize(kind_->tensors)});
    });
    return status;
  }

  absl::Status ListTile() {
    const int64_t copies = kind_->tensors.size();
    if (holders_.size() <= 1) {
      return ForEachReceiver([&](int32_t device, int64_t) {
        Emit(holders_.empty() ? -1 : holders_[0], device, {0, copies});
      });
    }
    Rewind();
    return ForEachReceiver(
        [&](int32_t device, int64_t elements) { Serve(device, elements); });
  }

  // One receiver of a tile with several holders, as ListTile would list it.
  absl::Status ListReceiver(int32_t receiver) {
    MP_ASSIGN_OR_RETURN(const ReceiverCounts earlier, CountReceivers(receiver));
    Rewind();
    for (const auto& [key, receivers] : earlier) {
      for (int64_t left = receivers * std::ssize(kind_->tensors); left > 0;) {
        left -= CursorFor(key).Take(left).count;
      }
    }
    Serve(receiver, WantedBy(receiver));
    return absl::OkStatus();
  }

  void Rewind() {
    cursors_.clear();
    const std::vector<Demand>& demands = plan_.demands_;
    const auto place = [](const Demand& demand) {
      return std::pair(demand.kind, demand.tile);
    };
    for (const Demand& demand : std::ranges::equal_range(
             demands, std::pair<int32_t, int32_t>(kind_index_, tile_), {},
             place)) {
      cursors_.try_emplace(
          {demand.box_bytes, demand.node},
          Cursor{plan_.senders_.shares[&demand - demands.data()]});
    }
  }

  // What a node's own holders do not send comes from any.
  Cursor& CursorFor(DemandKey key) {
    Cursor& own = cursors_.at(key);
    return own.shares.empty() ? cursors_.at({key.first, -1}) : own;
  }

  void Serve(int32_t receiver, int64_t elements) {
    const DemandKey key = KeyFor(receiver, elements);
    const int64_t copies = kind_->tensors.size();
    for (int64_t copy = 0; copy < copies;) {
      const Share share = CursorFor(key).Take(copies - copy);
      Emit(share.sender, receiver, {copy, copy + share.count});
      copy += share.count;
    }
  }

  // The open tile's part for `receiver`, in some of the kind's tensors.
  void Emit(int32_t sender, int32_t receiver, Range copies) {
    if (device_ && sender != *device_ && receiver != *device_) return;
    const int64_t first = std::exchange(listing_.total_count,
                                        listing_.total_count + copies.size());
    const Range shown = window_.Intersect({first, listing_.total_count});
    if (shown.empty()) return;
    kind_->target.tiling.Locate(target_tiles_[receiver], other_box_);
    Transfer transfer = {0, std::nullopt, problem_.devices()[receiver].id,
                         Intersection(box_, other_box_)};
    if (sender >= 0) transfer.from_device_id = problem_.devices()[sender].id;
    for (int64_t index = shown.begin; index < shown.end; ++index) {
      transfer.tensor = kind_->tensors[copies.begin + index - first];
      listing_.transfers.push_back(transfer);
    }
  }

  const TransferPlan& plan_;
  const Range window_;
  const std::optional<int32_t> device_;
  absl::btree_map<DemandKey, Cursor> cursors_;
  Listing listing_;
};

absl::StatusOr<TransferPlan> TransferPlan::Create(
    const TransferDescription& description, Budget& budget) {
  MP_ASSIGN_OR_RETURN(TransferProblem problem,
                      TransferProblem::Create(description, budget));
  TransferPlan plan(std::move(problem));
  MP_RETURN_IF_ERROR(Surveyor(plan, budget).Run());
  return plan;
}

absl::StatusOr<TransferPlan::Listing> TransferPlan::List(
    Range window, std::optional<int64_t> device_id, Budget& budget) const {
  const std::optional<int32_t> device =
      device_id ? problem_.FindDevice(*device_id) : std::nullopt;
  if (device_id && !device) {
    return InvalidArgument("device_id: device ", *device_id,
                           " is in none of the meshes");
  }
  MP_RETURN_IF_ERROR(budget.Reserve(
      window.Intersect({0, list_ends_.empty() ? 0 : list_ends_.back()}).size(),
      3 * sizeof(Transfer)));
  return Lister(*this, window, device, budget).Run();
}

}  // namespace meshplan::transfer
