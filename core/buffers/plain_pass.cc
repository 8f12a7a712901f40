#include "core/buffers/plain_pass.h"

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/ordering.h"
#include "core/base/status_macros.h"
#include "core/buffers/packing.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {

absl::StatusOr<std::vector<int32_t>> ByDescendingMeasure(
    const BufferProblem& problem, Budget& budget) {
  MP_RETURN_IF_ERROR(budget.Reserve(problem.buffer_count(), sizeof(int64_t)));
  std::vector<int64_t> measures;
  measures.reserve(problem.buffer_count());
  MP_RETURN_IF_ERROR(budget.ForEach(problem.buffer_count(), 5, [&](int i) {
    measures.push_back(
        std::bit_cast<int64_t>(problem.Measure(problem.LoadOf(i))));
  }));
  return DescendingOrder(measures, budget);
}

absl::StatusOr<Owners> PlainPass(const BufferProblem& problem,
                                 std::span<const int32_t> order,
                                 std::span<const int64_t> seated,
                                 Budget& budget) {
  MP_RETURN_IF_ERROR(
      budget.Reserve(problem.buffer_count() + 4 * int64_t{problem.group_size()},
                     sizeof(int32_t)));
  Owners owners(problem.buffer_count(), -1);
  std::vector<Load> loads(problem.group_size());
  const auto seat = [&](int buffer, int rank) {
    owners[buffer] = rank;
    loads[rank] = loads[rank] + problem.LoadOf(buffer);
  };
  MP_RETURN_IF_ERROR(budget.ForEach(seated.size(), 3, [&](int buffer) {
    if (seated[buffer] >= 0) seat(buffer, seated[buffer]);
  }));
  for (const int32_t buffer : order) {
    if (owners[buffer] >= 0) continue;
    MP_RETURN_IF_ERROR(budget.Spend(3 * int64_t{problem.group_size()}));
    int best = 0;
    Strain least;
    for (int rank = 0; rank < problem.group_size(); ++rank) {
      const Load load = loads[rank] + problem.LoadOf(buffer);
      const Strain strain = {problem.Excess(rank, load), problem.Measure(load)};
      if (rank > 0 && strain >= least) continue;
      best = rank;
      least = strain;
    }
    seat(buffer, best);
  }
  return owners;
}

}  // namespace meshplan::buffers
