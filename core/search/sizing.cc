#include "core/search/sizing.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/violations.h"
#include "core/cost/time_range.h"
#include "core/search/leaderboard.h"
#include "core/search/search.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/training.h"

namespace meshplan::search {
namespace {

constexpr double kSecondsPerHour = 3600;

absl::Status CheckGoal(std::span<const Pool> pools, const Goal& goal) {
  Violations faults;
  const auto positive = [&](std::string_view field,
                            std::optional<double> value) {
    if (value && !(*value > 0 && *value <= 1e30)) {
      faults.Add("BAD_VALUE", field, *value,
                 " is not above 0 and at most 1e30");
    }
  };
  positive("token_budget", goal.tokens);
  positive("deadline_seconds", goal.deadline_seconds);
  if (goal.deadline_seconds && !goal.tokens) {
    faults.Add("BAD_VALUE", "deadline_seconds", "needs a token_budget");
  }
  if (pools.empty()) faults.Add("BAD_VALUE", "pools", "is empty");
  for (size_t i = 0; i < pools.size(); ++i) {
    const std::string field =
        absl::StrCat(Indexed("pools", i), ".price_per_device_hour");
    positive(field, pools[i].price_per_device_hour);
    if (pools[i].price_per_device_hour.has_value() !=
        pools[0].price_per_device_hour.has_value()) {
      faults.Add("BAD_VALUE", field,
                 "give a price for every pool, or for none");
    }
  }
  return faults.ToStatus();
}

ScalingPoint PointOf(int pool, const Candidate& best,
                     std::optional<double> price, const Goal& goal) {
  const training::Training& training = best.job.training();
  ScalingPoint point = {pool, best.job,
                        best.seconds_per_sequence * training.global_batch_size,
                        training.sequence_length / best.seconds_per_sequence};
  if (!goal.tokens) return point;
  point.seconds = *goal.tokens / point.tokens_per_second;
  point.max_seconds = point.seconds * cost::RangeOf(best.job).ratio.max;
  point.device_hours =
      point.seconds * best.job.device_count() / kSecondsPerHour;
  if (price) point.cost = point.device_hours * *price;
  point.meets_deadline =
      point.max_seconds <= goal.deadline_seconds.value_or(point.max_seconds);
  return point;
}

double PerDevice(const ScalingPoint& point) {
  return point.tokens_per_second / point.job.device_count();
}

}  // namespace

absl::StatusOr<Sizing> SizeJob(std::span<const Pool> pools,
                               const training::Pins& pins, const Goal& goal,
                               Budget& budget) {
  MP_RETURN_IF_ERROR(CheckGoal(pools, goal));
  Sizing sizing;
  std::vector<ScalingPoint>& points = sizing.points;
  for (int i = 0; i < std::ssize(pools); ++i) {
    MP_ASSIGN_OR_RETURN(
        const std::vector<Candidate> curve,
        ScalingCurve(pools[i].job,
                     {.min_node_count = pools[i].min_node_count, .pins = pins},
                     budget));
    double best = 0;
    for (const Candidate& candidate : curve) {
      points.push_back(
          PointOf(i, candidate, pools[i].price_per_device_hour, goal));
      best = std::max(best, PerDevice(points.back()));
    }
    for (ScalingPoint& point : std::span(points).last(curve.size())) {
      point.efficiency = PerDevice(point) / best;
    }
  }
  // For one token; less is better.
  const auto burden = [&](const ScalingPoint& point) {
    return goal.objective == Goal::Objective::kFastest
               ? 1 / point.tokens_per_second
               : pools[point.pool].price_per_device_hour.value_or(1) /
                     PerDevice(point);
  };
  for (int i = 0; i < std::ssize(points); ++i) {
    if (points[i].meets_deadline &&
        (!sizing.chosen ||
         burden(points[i]) < burden(points[*sizing.chosen]))) {
      sizing.chosen = i;
    }
  }
  return sizing;
}

}  // namespace meshplan::search
