#include "core/calibrate/calibrate.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/calibrate/regression.h"
#include "core/cost/estimate.h"
#include "core/cost/time_range.h"
#include "core/hardware/accelerator.h"
#include "core/hardware/calibration.h"
#include "core/training/job.h"

namespace meshplan::calibrate {
namespace {

using hardware::Calibration;
using hardware::MeasuredRuns;

// Past it a row more likely has a wrong unit or column than a slow run.
constexpr double kMaxRatio = 10;
// The doubt that is left in a fitted constant, over that in a nominal one.
constexpr double kFittedDoubt = 0.35;
// A sweep of one model on one device says no more than so many runs.
constexpr double kMaxWeightOfSweep = 60;
constexpr size_t kMinModels = 3;
constexpr int kMaxFolds = 64;
constexpr int kFoldsOfRuns = 10;
// Fewer errors than this give no quantiles.
constexpr size_t kMinErrors = 20;
// The same job differs by this much between releases and clusters.
constexpr double kMinSpread = 1.03;

// Cut-down forms of a model, and other lengths, count as that model.
std::pair<std::string, int64_t> ModelOf(const training::Job& job) {
  return {std::string(job.model().model_type()),
          job.model().architecture().hidden.size()};
}

double Rounded(double value) {
  double rounded = value;
  return absl::SimpleAtod(absl::StrFormat("%.4g", value), &rounded) ? rounded
                                                                    : value;
}

void DescribeErrors(std::span<const Run> runs, Outcome& outcome) {
  std::map<std::string, std::vector<Comparison>> by_kind;
  for (const Comparison& time : outcome.times) {
    by_kind[cost::KindOf(runs[time.run].job)].push_back(time);
  }
  std::vector<MeasuredRuns>& all = outcome.calibration.measured;
  for (const auto& [kind, times] : by_kind) {
    auto known = std::ranges::find(all, kind, &MeasuredRuns::kind);
    if (known == all.end() && times.size() < kMinErrors) continue;
    MeasuredRuns& measured =
        known == all.end() ? all.emplace_back(MeasuredRuns{kind}) : *known;
    std::vector<double> ratios;
    for (const Comparison& time : times) {
      cost::Cover(runs[time.run].job, measured);
      ratios.push_back(time.measured / time.held_out);
    }
    measured.count += times.size();
    std::ranges::sort(ratios);
    // The shortest interval that has 9 of 10.
    const size_t outside = ratios.size() / 10;
    MeasuredRuns::Interval ratio = {ratios.front(), ratios.back()};
    for (size_t low = 0; low <= outside; ++low) {
      const double high = ratios[ratios.size() - 1 - outside + low];
      if (high / ratios[low] < ratio.max / ratio.min)
        ratio = {ratios[low], high};
    }
    if (ratios.size() < kMinErrors) {
      ratio = {std::min(ratio.min, measured.ratio.min),
               std::max(ratio.max, measured.ratio.max)};
    }
    measured.ratio = {Rounded(std::min(ratio.min, 1 / kMinSpread)),
                      Rounded(std::max(ratio.max, kMinSpread))};
  }
}

}  // namespace

absl::Status CheckRun(const Run& run, Budget& budget) {
  if (!run.step_seconds && !run.peak_bytes)
    return InvalidArgument("has no step_seconds");
  MP_ASSIGN_OR_RETURN(const cost::Estimate estimate,
                      cost::EstimateJob(run.job, budget));
  MP_RETURN_IF_ERROR(estimate.violations.ToStatus());
  const auto check = [](const char* name, std::optional<double> measured,
                        double estimated) {
    return !measured || (*measured > estimated / kMaxRatio &&
                         *measured < estimated * kMaxRatio)
               ? absl::OkStatus()
               : InvalidArgument(name, ": is ", *measured / estimated,
                                 " times the estimate; is it in another unit?");
  };
  MP_RETURN_IF_ERROR(
      check("step_seconds", run.step_seconds, estimate.step.total()));
  return check("peak_gib", run.peak_bytes, estimate.memory.peak);
}

absl::StatusOr<Outcome> Calibrate(std::span<const Run> runs,
                                  const Calibration& start, Budget& budget) {
  if (runs.empty()) return InvalidArgument("there is no run to calibrate on");
  std::map<std::pair<std::string, int64_t>, int> models;
  using Sweep = std::tuple<int, std::string, const hardware::Accelerator*>;
  const auto sweep_of = [&](const training::Job& job) {
    return Sweep(models.at(ModelOf(job)), cost::KindOf(job),
                 job.cluster().accelerator);
  };
  std::map<Sweep, double> sweep_sizes;
  for (const Run& run : runs) {
    models.emplace(ModelOf(run.job), models.size());
    ++sweep_sizes[sweep_of(run.job)];
  }
  Outcome outcome = {start, models.size() >= kMinModels};
  Regression regression(start, start.measured.empty() ? 1 : kFittedDoubt,
                        budget);
  std::vector<Comparison> comparisons;
  std::vector<Quantity> quantities;
  std::vector<double> weights;
  std::vector<int> folds;
  for (size_t i = 0; i < runs.size(); ++i) {
    const training::Job& job = runs[i].job;
    for (const auto& [quantity, value] :
         {std::pair(Quantity::kStepSeconds, runs[i].step_seconds),
          std::pair(Quantity::kPeakBytes, runs[i].peak_bytes)}) {
      if (!value) continue;
      MP_RETURN_IF_ERROR(regression.Add(job, quantity, *value));
      comparisons.push_back(
          {i, *value, regression.Estimate(comparisons.size()), 0});
      quantities.push_back(quantity);
      weights.push_back(
          std::min(1.0, kMaxWeightOfSweep / sweep_sizes[sweep_of(job)]));
      folds.push_back(outcome.held_out_models
                          ? models.at(ModelOf(job)) % kMaxFolds
                          : i % kFoldsOfRuns);
    }
  }
  regression.Fit(weights);
  outcome.calibration = regression.calibration();
  for (const int fold : std::set(folds.begin(), folds.end())) {
    std::vector<double> others = weights;
    for (size_t i = 0; i < folds.size(); ++i) others[i] *= folds[i] != fold;
    // From the start again, so that nothing of the held-out runs is left in it.
    regression.Set(start);
    regression.Fit(others);
    for (size_t i = 0; i < folds.size(); ++i) {
      if (folds[i] == fold) comparisons[i].held_out = regression.Estimate(i);
    }
  }
  for (size_t i = 0; i < comparisons.size(); ++i) {
    (quantities[i] == Quantity::kStepSeconds ? outcome.times : outcome.peaks)
        .push_back(comparisons[i]);
  }
  for (const Calibration::Constant& constant :
       outcome.calibration.Constants()) {
    *constant.value = std::min(Rounded(*constant.value), constant.max);
  }
  DescribeErrors(runs, outcome);
  MP_ASSIGN_OR_RETURN(outcome.calibration,
                      Calibration::Parse(outcome.calibration.ToJson()));
  return outcome;
}

}  // namespace meshplan::calibrate
