#include "core/transfer/device_order.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/base/budget.h"
#include "core/base/ordering.h"
#include "core/base/status_macros.h"
#include "core/tensor/tensor_type.h"
#include "core/transfer/matching.h"
#include "core/transfer/problem.h"
#include "core/transfer/tiling.h"

namespace meshplan::transfer {
namespace {

constexpr size_t kMaxExactDevices = 256;
constexpr int64_t kPairsPerDevice = 32;

// A place is where a device stands in the targets as given.
class Orderer {
 public:
  Orderer(const TransferProblem& problem, Budget& budget)
      : problem_(problem), budget_(budget) {}

  absl::StatusOr<DeviceOrder> Run() {
    MP_RETURN_IF_ERROR(ListTiles());
    MP_ASSIGN_OR_RETURN(
        const std::vector<int32_t> takers,
        devices_.size() <= kMaxExactDevices ? MatchExactly() : MatchGreedily());
    DeviceOrder order;
    for (size_t i = 0; i < devices_.size(); ++i) {
      MP_RETURN_IF_ERROR(budget_.Spend(2 * WorkPerPair(devices_[i])));
      order.kept_bytes_as_given += Kept(devices_[i], devices_[i]);
      order.kept_bytes += Kept(devices_[i], takers[i]);
      if (takers[i] != devices_[i]) {
        order.replacements.emplace_back(problem_.devices()[devices_[i]].id,
                                        problem_.devices()[takers[i]].id);
      }
    }
    if (order.kept_bytes > order.kept_bytes_as_given) return order;
    return DeviceOrder{
        {}, order.kept_bytes_as_given, order.kept_bytes_as_given};
  }

 private:
  using Tiles =
      std::vector<std::pair<int32_t, int32_t>>;  // Kinds, ascending, and tiles.

  absl::Status ListTiles() {
    const size_t count = problem_.devices().size();
    held_.resize(count);
    wanted_.resize(count);
    std::vector<int32_t> tiles(count, -1);
    std::vector<bool> in_target(count);
    for (int32_t kind = 0; kind < std::ssize(problem_.kinds()); ++kind) {
      for (const auto& [side, lists] :
           {std::pair(&problem_.kinds()[kind].source, &held_),
            std::pair(&problem_.kinds()[kind].target, &wanted_)}) {
        MP_RETURN_IF_ERROR(budget_.Reserve(side->devices.size(), 16));
        MP_RETURN_IF_ERROR(budget_.Spend(30 * side->devices.size()));
        TransferProblem::MarkTiles(*side, tiles);
        for (int32_t device : side->devices) {
          if (tiles[device] >= 0) {
            (*lists)[device].emplace_back(kind,
                                          std::exchange(tiles[device], -1));
          }
          if (lists == &wanted_) in_target[device] = true;
        }
      }
    }
    for (size_t device = 0; device < count; ++device) {
      if (in_target[device]) devices_.push_back(device);
    }
    return budget_.Reserve(count, 256 + 32 * kPairsPerDevice);
  }

  int64_t WorkPerPair(int32_t place) const {
    return 20 + 40 * wanted_[place].size();
  }

  // The bytes that stay if `device` takes `place`.
  int64_t Kept(int32_t place, int32_t device) {
    int64_t bytes = 0;
    auto held = held_[device].begin();
    for (const auto& [index, tile] : wanted_[place]) {
      while (held != held_[device].end() && held->first < index) ++held;
      if (held == held_[device].end() || held->first != index) continue;
      const TransferProblem::Kind& kind = problem_.kinds()[index];
      kind.target.tiling.Locate(tile, wanted_box_);
      kind.source.tiling.Locate(held->second, held_box_);
      bytes += SharedVolume(wanted_box_, held_box_) * kind.bytes_per_element();
    }
    return bytes;
  }

  absl::StatusOr<std::vector<int32_t>> MatchExactly() {
    std::vector<std::vector<int64_t>> weights;
    MP_RETURN_IF_ERROR(budget_.Reserve(devices_.size() * devices_.size(), 16));
    for (int32_t place : devices_) {
      MP_RETURN_IF_ERROR(budget_.Spend(WorkPerPair(place) * devices_.size()));
      std::vector<int64_t>& row = weights.emplace_back();
      for (int32_t device : devices_) row.push_back(Kept(place, device));
    }
    MP_ASSIGN_OR_RETURN(std::vector<int32_t> takers,
                        HeaviestMatching(weights, budget_));
    for (int32_t& taker : takers) taker = devices_[taker];
    return takers;
  }

  // Devices with equal `tiles` are interchangeable. Gives each one's first
  // such.
  std::vector<int32_t> Leaders(
      const std::vector<Tiles>& tiles,
      std::vector<std::vector<int32_t>>& members) const {
    absl::flat_hash_map<absl::Span<const Tiles::value_type>, int32_t>
        first_with;
    std::vector<int32_t> leaders(tiles.size(), -1);
    members.resize(tiles.size());
    for (int32_t device : devices_) {
      leaders[device] =
          first_with.try_emplace(tiles[device], device).first->second;
      members[leaders[device]].push_back(device);
    }
    return leaders;
  }

  // Leaders of places, each with the leaders of the devices that hold part of
  // its largest tensors; a bounded number of them.
  absl::StatusOr<std::vector<std::pair<int32_t, int32_t>>> PromisingPairs(
      const std::vector<std::vector<int32_t>>& places,
      const std::vector<int32_t>& holder_leaders) {
    std::vector<std::pair<int32_t, int32_t>> pairs;
    std::vector<int32_t> last_place(holder_leaders.size(), -1);
    for (int32_t place : devices_) {
      if (places[place].empty()) continue;
      Tiles wanted = wanted_[place];
      std::ranges::stable_sort(wanted, {}, [&](const auto& entry) {
        const TransferProblem::Kind& kind = problem_.kinds()[entry.first];
        kind.target.tiling.Locate(entry.second, wanted_box_);
        return -Volume(wanted_box_) * kind.bytes_per_element();
      });
      const size_t most = pairs.size() + kPairsPerDevice * places[place].size();
      for (size_t i = 0; i < wanted.size() && pairs.size() < most; ++i) {
        const TransferProblem::Kind& kind = problem_.kinds()[wanted[i].first];
        const Tiling& source = kind.source.tiling;
        kind.target.tiling.Locate(wanted[i].second, wanted_box_);
        const int64_t holders =
            source.OverlapCount(wanted_box_) * source.replica_count();
        // Where very many hold part of it, it hardly matters which.
        if (holders > 64 * kPairsPerDevice * std::ssize(places[place])) {
          continue;
        }
        MP_RETURN_IF_ERROR(budget_.Spend(200 + 5 * holders));
        source.ForEachOverlap(
            wanted_box_, [&](int64_t, int64_t position, int64_t) {
              for (int64_t offset : source.replica_offsets()) {
                const int32_t leader =
                    holder_leaders[kind.source.devices[position + offset]];
                if (leader >= 0 && pairs.size() < most &&
                    std::exchange(last_place[leader], place) != place) {
                  pairs.emplace_back(place, leader);
                }
              }
            });
      }
    }
    return pairs;
  }

  absl::StatusOr<std::vector<int32_t>> MatchGreedily() {
    std::vector<std::vector<int32_t>> places;
    std::vector<std::vector<int32_t>> holders;
    Leaders(wanted_, places);
    MP_ASSIGN_OR_RETURN(const auto pairs,
                        PromisingPairs(places, Leaders(held_, holders)));
    std::vector<int64_t> weights;
    for (const auto& [place, holder] : pairs) {
      MP_RETURN_IF_ERROR(budget_.Spend(WorkPerPair(place)));
      weights.push_back(Kept(place, holder));
    }
    MP_ASSIGN_OR_RETURN(const std::vector<int32_t> order,
                        DescendingOrder(weights, budget_));
    std::vector<int32_t> taker_of(held_.size(), -1);
    const auto seat = [&](std::vector<int32_t>& open,
                          std::vector<int32_t>& free) {
      for (; !open.empty() && !free.empty(); open.pop_back(), free.pop_back()) {
        taker_of[open.back()] = free.back();
      }
    };
    for (int32_t index : order) {
      seat(places[pairs[index].first], holders[pairs[index].second]);
    }
    std::vector<int32_t> open;
    std::vector<int32_t> free;
    for (int32_t device : devices_) {
      open.insert(open.end(), places[device].begin(), places[device].end());
      free.insert(free.end(), holders[device].begin(), holders[device].end());
    }
    seat(open, free);
    std::vector<int32_t> takers;
    takers.reserve(devices_.size());
    for (int32_t place : devices_) takers.push_back(taker_of[place]);
    return takers;
  }

  const TransferProblem& problem_;
  Budget& budget_;
  std::vector<int32_t>
      devices_;  // Of the targets; each also names its place there.
  std::vector<Tiles> held_;
  std::vector<Tiles> wanted_;
  Box wanted_box_;
  Box held_box_;
};

}  // namespace

absl::StatusOr<DeviceOrder> OrderTargetDevices(const TransferProblem& problem,
                                               Budget& budget) {
  return Orderer(problem, budget).Run();
}

}  // namespace meshplan::transfer
