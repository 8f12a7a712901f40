#include "core/buffers/greedy.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/buffers/least_tree.h"
#include "core/buffers/packing.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {
namespace {

constexpr int64_t kMaxRankVisits = 4'000'000;
constexpr int kResources = 3;

std::pair<int64_t, int> ResourceOf(const Packing& packing, int resource,
                                   int rank) {
  const Load load = packing.loads()[rank];
  return {resource == 0   ? load.bytes
          : resource == 1 ? load.cost
                          : load.bytes - packing.problem().Capacity(rank),
          rank};
}

}  // namespace

GreedyPlacer::GreedyPlacer(Packing& packing, Load ceiling)
    : packing_(packing), ceiling_(ceiling) {
  if (int64_t{packing.kinds().size()} * packing.group_size() <=
      kMaxRankVisits) {
    return;
  }
  for (int resource = 0; resource < kResources; ++resource) {
    by_resource_.emplace_back(packing.group_size(), [&](int rank) {
      return ResourceOf(packing, resource, rank);
    });
  }
}

GreedyPlacer::Key GreedyPlacer::KeyOf(int rank) const {
  const BufferProblem& problem = packing_.problem();
  const Load held = packing_.loads()[rank];
  const Load added = packing_.kinds().loads[kind_];
  // After a kind's last buffer, one more could pass the total.
  const Load load = {SaturatingAdd(held.bytes, added.bytes),
                     held.cost + added.cost};
  const int64_t excess =
      std::max<int64_t>(problem.Excess(rank, load), !load.Within(ceiling_));
  return {excess, problem.Measure(load),
          problem.BytesShare(load) + problem.CostShare(load), rank};
}

void GreedyPlacer::Refresh(int rank) {
  if (by_key_) by_key_->Set(rank, KeyOf(rank));
  for (size_t resource = 0; resource < by_resource_.size(); ++resource) {
    by_resource_[resource].Set(rank, ResourceOf(packing_, resource, rank));
  }
}

absl::StatusOr<int> GreedyPlacer::Place(int kind, Budget& budget) {
  if (std::exchange(kind_, kind) != kind && by_resource_.empty()) {
    MP_RETURN_IF_ERROR(budget.Spend(15 * int64_t{packing_.group_size()}));
    by_key_.emplace(packing_.group_size(),
                    [this](int rank) { return KeyOf(rank); });
  }
  MP_RETURN_IF_ERROR(budget.Spend(by_key_ ? 100 : 300));
  Key best = by_key_ ? by_key_->least() : KeyOf(by_resource_[0].least().second);
  for (const LeastTree<Resource>& tree : by_resource_) {
    best = std::min(best, KeyOf(tree.least().second));
  }
  const int rank = std::get<3>(best);
  packing_.Add(rank, kind, 1);
  Refresh(rank);
  return rank;
}

void GreedyPlacer::Remove(int rank, int kind, int count) {
  packing_.Add(rank, kind, -count);
  Refresh(rank);
}

}  // namespace meshplan::buffers
