#include "core/transfer/senders.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/ordering.h"
#include "core/base/status_macros.h"
#include "core/transfer/problem.h"

namespace meshplan::transfer {
namespace {

// With few boxes the order of ties matters, so several orders are tried.
constexpr int64_t kFewDemands = 500;
constexpr int kTieOrders = 16;
constexpr int64_t kMaxReliefSteps = 300'000;

int64_t Busiest(const Senders& senders) {
  return senders.sent_bytes.empty() ? 0 : std::ranges::max(senders.sent_bytes);
}

// Has the effect of giving `count` boxes, one by one, to the least-loaded
// holder. Ties go to the earlier holder.
void Pour(std::vector<int32_t> holders, int64_t box_bytes, int64_t count,
          std::vector<int64_t>& sent, std::vector<Share>& shares) {
  if (count == 0) return;
  std::ranges::stable_sort(holders, {},
                           [&](int32_t holder) { return sent[holder]; });
  const auto level = [&](size_t i) { return sent[holders[i]] / box_bytes; };
  // The first `wet` holders are raised to one level, and the rest of the boxes
  // go to those that are then lowest.
  size_t wet = 1;
  for (; wet < holders.size() &&
         SaturatingMul(level(wet) - level(wet - 1), wet) <= count;
       ++wet) {
    count -= (level(wet) - level(wet - 1)) * wet;
  }
  const int64_t surface = level(wet - 1) + count / wet;
  holders.resize(wet);
  std::ranges::stable_sort(
      holders, {}, [&](int32_t holder) { return sent[holder] % box_bytes; });
  for (size_t i = 0; i < wet; ++i) {
    const int64_t taken = surface - level(i) + (i < count % wet ? 1 : 0);
    if (taken > 0) shares.push_back({holders[i], taken});
    sent[holders[i]] += taken * box_bytes;
  }
}

class Chooser {
 public:
  Chooser(const TransferProblem& problem, const std::vector<Demand>& demands,
          const std::vector<int64_t>& forced_bytes, Budget& budget)
      : problem_(problem),
        demands_(demands),
        forced_bytes_(forced_bytes),
        budget_(budget) {}

  // Holders on a demand's node go first until they send `local_ceiling` bytes.
  // A `seed` above 0 shuffles the ties.
  absl::StatusOr<Senders> Choose(int64_t local_ceiling, unsigned seed) {
    Senders senders = {std::vector<std::vector<Share>>(demands_.size()),
                       forced_bytes_};
    MP_ASSIGN_OR_RETURN(const std::vector<int64_t> left,
                        ServeLocally(local_ceiling, senders));
    std::minstd_rand random(seed);
    MP_ASSIGN_OR_RETURN(const std::vector<int32_t> order, Order(seed, random));
    for (int32_t index : order) {
      if (left[index] == 0) continue;
      MP_RETURN_IF_ERROR(FindHolders(demands_[index]));
      MP_RETURN_IF_ERROR(budget_.Spend(10 * holders_.size() *
                                       std::bit_width(holders_.size())));
      if (seed > 0) {
        std::ranges::rotate(holders_,
                            holders_.begin() + random() % holders_.size());
      }
      Pour(holders_, demands_[index].box_bytes, left[index], senders.sent_bytes,
           senders.shares[index]);
    }
    return senders;
  }

  // Hands boxes from the busiest sender to a holder that then still sends less.
  absl::Status Relieve(Senders& senders) {
    std::vector<int64_t>& sent = senders.sent_bytes;
    for (int64_t steps = 0; steps < kMaxReliefSteps;) {
      const int32_t busiest = std::ranges::max_element(sent) - sent.begin();
      steps += sent.size();
      bool relieved = false;
      for (size_t index = 0;
           index < demands_.size() && !relieved && steps < kMaxReliefSteps;
           ++index) {
        std::vector<Share>& shares = senders.shares[index];
        steps += shares.size();
        const auto own = std::ranges::find(shares, busiest, &Share::sender);
        if (own == shares.end()) continue;
        MP_RETURN_IF_ERROR(FindHolders(demands_[index]));
        steps += holders_.size();
        const int64_t bytes = demands_[index].box_bytes;
        relieved = std::ranges::any_of(holders_, [&](int32_t holder) {
          return sent[holder] + bytes < sent[busiest];
        });
        if (!relieved) continue;
        if (--own->count == 0) shares.erase(own);
        sent[busiest] -= bytes;
        Pour(holders_, bytes, 1, sent, shares);
      }
      if (!relieved) break;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status FindHolders(const Demand& demand) {
    const TransferProblem::Kind& kind = problem_.kinds()[demand.kind];
    problem_.LiveHolders(kind, demand.position, holders_);
    return budget_.Spend(50 + 3 * kind.source.tiling.replica_count());
  }

  // Gives the boxes that are left for each demand without a node.
  absl::StatusOr<std::vector<int64_t>> ServeLocally(int64_t ceiling,
                                                    Senders& senders) {
    std::vector<int64_t> left(demands_.size());
    const auto node_of = [&](int32_t holder) {
      return problem_.devices()[holder].node;
    };
    const Demand* sorted_for = nullptr;
    for (size_t index = 0; index < demands_.size(); ++index) {
      const Demand& demand = demands_[index];
      left[demand.node < 0 ? index : demand.common] += demand.count;
      if (demand.node < 0 || ceiling == 0) continue;
      if (sorted_for == nullptr || sorted_for->kind != demand.kind ||
          sorted_for->tile != demand.tile) {
        MP_RETURN_IF_ERROR(FindHolders(demand));
        std::ranges::stable_sort(holders_, {}, node_of);
        sorted_for = &demand;
      }
      MP_RETURN_IF_ERROR(budget_.Spend(300));
      const auto near =
          std::ranges::equal_range(holders_, demand.node, {}, node_of);
      int64_t room = 0;
      for (int32_t holder : near) {
        room = SaturatingAdd(
            room, std::max<int64_t>(ceiling - senders.sent_bytes[holder], 0) /
                      demand.box_bytes);
      }
      Pour({near.begin(), near.end()}, demand.box_bytes,
           std::min(demand.count, room), senders.sent_bytes,
           senders.shares[index]);
      left[demand.common] -= std::min(demand.count, room);
    }
    return left;
  }

  absl::StatusOr<std::vector<int32_t>> Order(unsigned seed,
                                             std::minstd_rand& random) {
    std::vector<int32_t> order(demands_.size());
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = 1; seed > 0 && i < order.size(); ++i) {
      std::swap(order[i], order[random() % (i + 1)]);
    }
    std::vector<int64_t> keys(order.size());
    for (bool by_holders : {false, true}) {
      for (size_t i = 0; i < order.size(); ++i) {
        const Demand& demand = demands_[order[i]];
        keys[i] =
            !by_holders ? demand.box_bytes : INT32_MAX - demand.holder_count;
      }
      MP_ASSIGN_OR_RETURN(std::vector<int32_t> places,
                          DescendingOrder(keys, budget_));
      for (int32_t& place : places) place = order[place];
      order = std::move(places);
    }
    return order;
  }

  const TransferProblem& problem_;
  const std::vector<Demand>& demands_;
  const std::vector<int64_t>& forced_bytes_;
  Budget& budget_;
  std::vector<int32_t> holders_;
};

}  // namespace

absl::StatusOr<Senders> ChooseSenders(const TransferProblem& problem,
                                      const std::vector<Demand>& demands,
                                      const std::vector<int64_t>& forced_bytes,
                                      Budget& budget) {
  if (demands.empty()) return Senders{{}, forced_bytes};
  int64_t holders = 0;
  for (const Demand& demand : demands) {
    holders += demand.holder_count;
    // Two plans exist at a time, in lists that may be half empty.
    MP_RETURN_IF_ERROR(
        budget.Reserve((demand.node < 0 ? demand.holder_count
                                        : std::min<int64_t>(demand.count, 16)) +
                           2,
                       4 * sizeof(Share)));
  }
  Chooser chooser(problem, demands, forced_bytes, budget);
  const bool few = std::ssize(demands) <= kFewDemands &&
                   holders <= 8 * kFewDemands &&
                   std::ssize(forced_bytes) <= 8 * kFewDemands;
  Senders best;
  for (int seed = 0; seed < (few ? kTieOrders : 1); ++seed) {
    MP_ASSIGN_OR_RETURN(Senders senders, chooser.Choose(0, seed));
    MP_RETURN_IF_ERROR(chooser.Relieve(senders));
    if (seed == 0 || Busiest(senders) < Busiest(best)) {
      best = std::move(senders);
    }
  }
  if (!problem.has_nodes()) return best;
  const int64_t allowed = SaturatingAdd(Busiest(best), Busiest(best) / 10);
  for (int64_t local_ceiling : {allowed, allowed / 2, allowed / 4}) {
    MP_ASSIGN_OR_RETURN(Senders senders, chooser.Choose(local_ceiling, 0));
    if (Busiest(senders) <= allowed) return senders;
  }
  return best;
}

}  // namespace meshplan::transfer
