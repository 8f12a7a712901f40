#include "core/cost/time_range.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/hardware/calibration.h"
#include "core/training/job.h"
#include "core/training/optimizer.h"
#include "core/training/precision.h"
#include "core/training/training.h"

namespace meshplan::cost {
namespace {

using hardware::MeasuredRuns;
using training::Job;
using Interval = MeasuredRuns::Interval;

// What is added to the logarithm of each end. No run can say how wrong we are
// where there is none, so these are judgements.
constexpr double kPerDoubling = 0.03;
constexpr double kOtherPrecision = 0.05;
constexpr double kOtherAccelerator = 0.08;
constexpr double kOtherKind = 0.15;
constexpr double kOtherWork = 0.3;

double Doublings(double value, Interval measured) {
  return std::abs(
      std::log2(value / std::clamp(value, measured.min, measured.max)));
}

// Work that has no constant of its own, and that no published run has timed.
std::string_view UntimedWork(const Job& job) {
  const training::Training& training = job.training();
  if (training.has(training::Feature::kOffloadOptimizer))
    return "an optimizer on the host";
  if (OptimizerOf(training.optimizer).step_flops != nullptr) {
    return OptimizerOf(training.optimizer).name;
  }
  return job.model().has_plain_mixers()
             ? ""
             : "recurrent, indexed or compressed attention";
}

}  // namespace

std::string KindOf(const Job& job) {
  return absl::StrCat(
      job.traits().name,
      job.has_experts() ? " with experts"
      : job.training().attention == training::AttentionKernel::kMaterialized
          ? " with materialized attention"
          : "");
}

void Cover(const Job& job, MeasuredRuns& runs) {
  const auto include = [](double value, Interval& interval) {
    interval = {interval.min > 0 ? std::min(interval.min, value) : value,
                std::max(interval.max, value)};
  };
  const auto list = [](std::string_view name, std::vector<std::string>& names) {
    const auto place = std::ranges::lower_bound(names, name);
    if (place == names.end() || *place != name) names.emplace(place, name);
  };
  list(job.cluster().accelerator->name, runs.accelerators);
  list(FormatOf(job.training().precision).name, runs.precisions);
  include(job.model().architecture().hidden.size(), runs.hidden_size);
  include(job.training().sequence_length, runs.sequence_length);
  include(job.device_count(), runs.device_count);
}

TimeRange RangeOf(const Job& job) {
  const std::vector<MeasuredRuns>& all = job.cluster().calibration->measured;
  const std::string& accelerator = job.cluster().accelerator->name;
  const auto has_accelerator = [&](const MeasuredRuns& runs) {
    return std::ranges::count(runs.accelerators, accelerator) > 0;
  };
  const auto own = std::ranges::find(all, KindOf(job), &MeasuredRuns::kind);
  TimeRange range = {{1, 1}, ""};
  double widening = 0;
  if (own == all.end()) {
    for (const MeasuredRuns& runs : all) {
      range.ratio.min *= std::pow(runs.ratio.min, 1.0 / all.size());
      range.ratio.max *= std::pow(runs.ratio.max, 1.0 / all.size());
    }
    widening = kOtherKind;
    range.unmeasured = KindOf(job);
  } else {
    range.ratio = own->ratio;
    widening =
        kPerDoubling *
            (Doublings(job.model().architecture().hidden.size(),
                       own->hidden_size) +
             Doublings(job.training().sequence_length, own->sequence_length) +
             Doublings(job.device_count(), own->device_count)) +
        (has_accelerator(*own) ? 0 : kOtherAccelerator) +
        (std::ranges::count(own->precisions,
                            FormatOf(job.training().precision).name) > 0
             ? 0
             : kOtherPrecision);
  }
  if (std::ranges::none_of(all, has_accelerator)) {
    widening += kOtherAccelerator;
    range.unmeasured = accelerator;
  }
  if (const std::string_view work = UntimedWork(job); !work.empty()) {
    widening += kOtherWork;
    range.unmeasured = work;
  }
  range.ratio = {range.ratio.min * std::exp(-widening),
                 range.ratio.max * std::exp(widening)};
  return range;
}

}  // namespace meshplan::cost
