#include "core/buffers/exact.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/buffers/problem.h"

namespace meshplan::buffers {
namespace {

struct Score {
  int64_t excess = kMaxInt64;
  int64_t moved = 0;
  int fullest = 0;  // The place of the fullest rank's subset among all subsets.

  auto operator<=>(const Score&) const = default;
};

// Only earlier owners, and as many of the roomiest other ranks as there are
// buffers, can be of use.
std::vector<int> UsefulRanks(const BufferProblem& problem, bool with_owners) {
  std::vector<int> ranks(
      problem.has_capacities()
          ? problem.group_size()
          : std::min(problem.group_size(), 2 * kMaxExactBuffers));
  std::iota(ranks.begin(), ranks.end(), 0);
  const std::span<const int64_t> owners =
      with_owners ? problem.previous_ranks() : std::span<const int64_t>();
  std::erase_if(ranks,
                [&](int rank) { return std::ranges::count(owners, rank) > 0; });
  const auto kept =
      ranks.begin() + std::min<int>(ranks.size(), problem.buffer_count());
  std::ranges::partial_sort(ranks, kept, {}, [&](int rank) {
    return std::pair(-problem.Capacity(rank), rank);
  });
  ranks.erase(kept, ranks.end());
  for (int64_t owner : owners) {
    if (owner >= 0 && std::ranges::count(ranks, owner) == 0) {
      ranks.push_back(owner);
    }
  }
  std::ranges::sort(ranks);
  return ranks;
}

// Orders subsets by measure, and then by bytes, which a double may round.
std::vector<int> PlacesByMeasure(const BufferProblem& problem,
                                 const std::vector<Load>& loads) {
  std::vector<int> subsets(loads.size());
  std::iota(subsets.begin(), subsets.end(), 0);
  std::ranges::sort(subsets, {}, [&](int subset) {
    return std::tuple(problem.Measure(loads[subset]), loads[subset].bytes,
                      subset);
  });
  std::vector<int> places(loads.size());
  for (size_t place = 0; place < subsets.size(); ++place) {
    places[subsets[place]] = place;
  }
  return places;
}

}  // namespace

absl::StatusOr<Owners> ExactOwners(const BufferProblem& problem,
                                   std::optional<Load> ceiling,
                                   Budget& budget) {
  const unsigned subsets = 1U << problem.buffer_count();
  MP_RETURN_IF_ERROR(budget.Spend(
      int64_t{100} * subsets +
      (problem.has_capacities() ? 10 * int64_t{problem.group_size()} : 0)));
  std::vector<Load> loads(subsets);
  for (unsigned set = 1; set < subsets; ++set) {
    loads[set] = loads[set & (set - 1)] + problem.LoadOf(std::countr_zero(set));
  }
  const std::vector<int> places = PlacesByMeasure(problem, loads);
  const std::vector<int> ranks = UsefulRanks(problem, ceiling.has_value());

  // best[set]: the ranks so far hold `set`; taken[i][set]: rank i's part of it.
  std::vector<Score> best(subsets);
  best[0].excess = 0;
  std::vector<std::vector<uint16_t>> taken(ranks.size(),
                                           std::vector<uint16_t>(subsets));
  for (size_t i = 0; i < ranks.size(); ++i) {
    unsigned moving = 0;
    for (int buffer = 0; ceiling && buffer < problem.buffer_count(); ++buffer) {
      moving |= unsigned{problem.previous_ranks()[buffer] != ranks[i]}
                << buffer;
    }
    for (unsigned set = subsets - 1; set > 0; --set) {
      MP_RETURN_IF_ERROR(budget.Spend(int64_t{2} << std::popcount(set)));
      for (unsigned part = set; part > 0; part = (part - 1) & set) {
        const Score& rest = best[set ^ part];
        if (rest.excess == kMaxInt64 ||
            (ceiling && !loads[part].Within(*ceiling))) {
          continue;
        }
        const Score score = {
            rest.excess + problem.Excess(ranks[i], loads[part]),
            rest.moved + loads[part & moving].bytes,
            std::max(rest.fullest, places[part])};
        if (score < best[set]) {
          best[set] = score;
          taken[i][set] = part;
        }
      }
    }
  }
  Owners owners(problem.buffer_count());
  unsigned left = subsets - 1;
  for (size_t i = ranks.size(); i-- > 0;) {
    for (unsigned part = taken[i][left]; part > 0; part &= part - 1) {
      owners[std::countr_zero(part)] = ranks[i];
    }
    left ^= taken[i][left];
  }
  return owners;
}

}  // namespace meshplan::buffers
