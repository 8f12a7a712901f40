#include "core/reshard/planner.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/reshard/direct.h"
#include "core/reshard/granularity.h"
#include "core/reshard/route.h"
#include "core/reshard/search.h"
#include "core/reshard/trail.h"

namespace meshplan::reshard {
namespace {

// What each kind of search may look at, over all orders of the factors.
constexpr int64_t kWholeAxisStates = 100'000;
constexpr int64_t kPrimeStates = 600'000;

// Keeps the best route of several searches.
class Planner {
 public:
  Planner(const ReshardTask& task, Factoring primes, Budget& budget)
      : task_(task),
        primes_(std::move(primes)),
        whole_(WholeAxes(task.mesh)),
        budget_(budget) {
    peak_bytes_ =
        std::max(LocalBytes(task, task.source), LocalBytes(task, task.target));
  }

  absl::Status Run() {
    if (task_.tensor.bytes() == 0) {
      Consider(whole_, NaiveRoute(task_));
      return absl::OkStatus();
    }
    if (!task_.even || !task_.whole_axes.empty()) return RunUneven();
    const ReshardTask split = SplitTask(task_, primes_);

    Consider(primes_, SliceFirstRoute(split));
    MP_ASSIGN_OR_RETURN(const bool proved, SearchByClass());
    optimal_ = proved;
    // The searches above count bytes, and permute only after adding up. That
    // loses nothing unless a permute has to bring another prime to the end of a
    // dim.
    const AxisList axes = AxesInUse(split.mesh);
    const bool mixed = std::ranges::any_of(axes, [&](int axis) {
      return split.mesh.size(axis) != split.mesh.size(axes[0]);
    });
    if (task_.links.empty() &&
        !(mixed && task_.source.partial != task_.target.partial)) {
      return absl::OkStatus();
    }
    MP_RETURN_IF_ERROR(SearchByAxis());
    optimal_ = optimal_ && (proved || !task_.links.empty());
    return absl::OkStatus();
  }

  BestRoute Finish() && {
    return {std::move(factoring_), std::move(route_), optimal_};
  }

 private:
  // Rounding up, or an axis that must stay whole, may leave no way below the
  // larger end, so the ceiling rises until one is found.
  absl::Status RunUneven() {
    const int64_t larger_end = peak_bytes_;
    for (int eighths : {8, 9, 16, 32, 128}) {
      peak_bytes_ =
          std::min<Int128>(Int128{larger_end} * eighths / 8, kMaxInt64);
      MP_RETURN_IF_ERROR(Search(Alphabet::kBySize, /*split=*/false).status());
      MP_RETURN_IF_ERROR(SearchByClass().status());
      MP_RETURN_IF_ERROR(SearchByAxis());
      if (!factoring_.empty()) return absl::OkStatus();
    }
    optimal_ = false;
    Consider(whole_, NaiveRoute(task_));
    return absl::OkStatus();
  }

  absl::StatusOr<bool> SearchByClass() {
    MP_ASSIGN_OR_RETURN(const bool with_permute,
                        Search(Alphabet::kBySize, /*split=*/true));
    if (task_.reorders) return with_permute;
    if (primes_ != whole_) {
      MP_RETURN_IF_ERROR(Search(Alphabet::kByRole, /*split=*/false).status());
    }
    MP_ASSIGN_OR_RETURN(const bool without,
                        Search(Alphabet::kByRole, /*split=*/true));
    return with_permute && without;
  }

  absl::Status SearchByAxis() {
    MP_ASSIGN_OR_RETURN(optimal_, Search(Alphabet::kByAxis, /*split=*/false));
    if (primes_ == whole_) return absl::OkStatus();
    MP_ASSIGN_OR_RETURN(optimal_, Search(Alphabet::kByAxis, /*split=*/true));
    return absl::OkStatus();
  }

  // True if it proved that it has nothing cheaper.
  absl::StatusOr<bool> Search(Alphabet alphabet, bool split) {
    int64_t states =
        split || primes_ == whole_ ? kPrimeStates : kWholeAxisStates;
    Factoring factoring = split ? primes_ : whole_;
    bool proved = true;
    do {
      if (states <= 0) return false;
      const Budget::Scope scope(budget_);
      ReshardTask task = SplitTask(task_, factoring);
      // A route on whole axes wins a tie.
      Price bound = {price_.cost, price_.steps + (split ? 0 : 1)};
      if (alphabet != Alphabet::kByAxis && !task.links.empty()) {
        task.links.clear();
        bound = kNoPrice;
      }
      MP_ASSIGN_OR_RETURN(
          const SearchResult result,
          SearchRoute(task, alphabet, bound, peak_bytes_, states, budget_));
      if (result.route) Consider(factoring, *result.route);
      proved = proved && result.proved;
    } while (NextOrder(factoring));
    return proved;
  }

  void Consider(const Factoring& factoring, const Route& route) {
    const Price price = PriceOf(SplitTask(task_, factoring), route);
    if (factoring == whole_ ? price_.BetterThan(price)
                            : !price.BetterThan(price_)) {
      return;
    }
    price_ = price;
    factoring_ = factoring;
    route_ = route;
  }

  static constexpr Price kNoPrice = {HUGE_VAL, 0};

  const ReshardTask& task_;
  const Factoring primes_;
  const Factoring whole_;
  Budget& budget_;
  int64_t peak_bytes_;
  Price price_ = kNoPrice;
  Factoring factoring_;
  Route route_;
  bool optimal_ = true;
};

}  // namespace

absl::StatusOr<BestRoute> FindBestRoute(const ReshardTask& task,
                                        Budget& budget) {
  MP_ASSIGN_OR_RETURN(Factoring primes, PrimeFactoring(task, budget));
  Planner planner(task, std::move(primes), budget);
  MP_RETURN_IF_ERROR(planner.Run());
  BestRoute best = std::move(planner).Finish();
  Coarsen(task, best.factoring, best.route);
  return best;
}

}  // namespace meshplan::reshard
