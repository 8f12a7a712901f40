#ifndef MESHPLAN_CORE_BUFFERS_GREEDY_H_
#define MESHPLAN_CORE_BUFFERS_GREEDY_H_

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/buffers/least_tree.h"
#include "core/buffers/packing.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {

// Places buffers one by one, each on the rank that it strains least.
class GreedyPlacer {
 public:
  // Ranks above `ceiling` are avoided like those above their capacity.
  explicit GreedyPlacer(Packing& packing,
                        Load ceiling = {kMaxInt64, kMaxInt64});

  // Gives the rank. Call it kind by kind: changing the kind costs more.
  absl::StatusOr<int> Place(int kind, Budget& budget);

  // Takes buffers off a rank.
  void Remove(int rank, int kind, int count);

 private:
  using Key = std::tuple<int64_t, double, double, int>;
  using Resource = std::pair<int64_t, int>;

  Key KeyOf(int rank) const;
  void Refresh(int rank);

  Packing& packing_;
  const Load ceiling_;
  int kind_ = -1;
  std::optional<LeastTree<Key>> by_key_;
  // With too many kinds to order all ranks for each, the candidates are the
  // ranks with the fewest bytes, the least cost and the most room.
  std::vector<LeastTree<Resource>> by_resource_;
};

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_GREEDY_H_
