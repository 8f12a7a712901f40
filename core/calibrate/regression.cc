#include "core/calibrate/regression.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/calibrate/least_squares.h"
#include "core/cost/lowering.h"
#include "core/cost/memory.h"
#include "core/cost/moments.h"
#include "core/cost/network.h"
#include "core/cost/step_time.h"
#include "core/cost/work.h"
#include "core/hardware/accelerator.h"
#include "core/hardware/calibration.h"
#include "core/hardware/cluster.h"
#include "core/training/job.h"
#include "core/training/pipeline.h"
#include "core/training/training.h"

namespace meshplan::calibrate {
namespace {

// The usual error of a run. Huber's loss counts a larger one by its size and
// not by its square, so a few wild runs pull little.
constexpr double kNoise = 0.04;
constexpr double kNudge = 1e-3;
constexpr int kMaxSteps = 40;
constexpr double kMinGain = 2e-4;
constexpr double kMinConstant = 1e-8;

double Huber(double error) {
  const double size = std::abs(error) / kNoise;
  return size < 1 ? size * size : 2 * size - 1;
}

}  // namespace

Regression::Regression(const hardware::Calibration& start, double doubt_scale,
                       Budget& budget)
    : calibration_(start),
      constants_(calibration_.Constants()),
      doubt_scale_(doubt_scale),
      budget_(budget) {
  for (const auto& constant : constants_) priors_.push_back(*constant.value);
}

absl::Status Regression::Add(const training::Job& given, Quantity quantity,
                             double measured) {
  hardware::Cluster cluster = given.cluster();
  cluster.calibration = &calibration_;
  MP_ASSIGN_OR_RETURN(
      const training::Job job,
      training::Job::Create(given.model(), cluster, given.training(),
                            given.parallelism()));
  cost::Lowerer& lowerer = lowerers_.emplace_back(budget_);
  const training::Pipeline pipeline(job);
  MP_ASSIGN_OR_RETURN(const cost::Lowered lowered,
                      lowerer.Lower(job, training::Variant::kTypical));
  MP_ASSIGN_OR_RETURN(const cost::ModelWork* work, lowerer.LowerWork(job));
  MP_ASSIGN_OR_RETURN(const cost::MemoryVerdict memory,
                      JudgeMemory(job, pipeline, lowerer));
  Measurement added = {job,      quantity,          measured,
                       pipeline, cost::Groups(job), lowered,
                       work,     memory.pressure};
  for (const auto [stage, copies] : pipeline.distinct_stages) {
    added.stages.push_back(PeakOfStage(job, lowered, pipeline, stage));
  }
  const std::string_view chip =
      hardware::kChipNames[static_cast<int>(cluster.accelerator->chip)];
  const std::string_view library =
      hardware::kKernelLibraryNames[static_cast<int>(work->kernels.library)];
  for (int i = 0; i < std::ssize(constants_); ++i) {
    const std::string_view name = constants_[i].name;
    const std::string_view owner = name.substr(0, name.find('.'));
    if (owner == name || owner == chip || owner == library)
      added.constants.push_back(i);
  }
  measurements_.push_back(std::move(added));
  return absl::OkStatus();
}

double Regression::Estimate(size_t measurement) const {
  const Measurement& run = measurements_[measurement];
  if (run.quantity == Quantity::kStepSeconds) {
    return cost::TimeModel(run.job, *run.work, run.groups,
                           run.groups.flat_slowdowns)
        .Step(run.pipeline, run.pressure)
        .total();
  }
  double peak = 0;
  for (const cost::StageMemory& stage : run.stages) {
    peak = std::max(
        peak, stage.allocated() + CachedBytes(run.job, run.lowered, stage));
  }
  return peak;
}

double Regression::Error(size_t measurement) const {
  return std::log(Estimate(measurement) / measurements_[measurement].value);
}

double Regression::Loss(std::span<const double> weights) const {
  double loss = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] > 0) loss += weights[i] * Huber(Error(i));
  }
  for (size_t i = 0; i < constants_.size(); ++i) {
    loss += std::pow(std::log(*constants_[i].value / priors_[i]) /
                         (doubt_scale_ * constants_[i].doubt),
                     2);
  }
  return loss;
}

LeastSquares Regression::Linearize(std::span<const double> weights) {
  LeastSquares system(constants_.size());
  std::vector<double> pull(constants_.size());
  LeastSquares::Row row;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    const double error = Error(i);
    const double weight =
        weights[i] / (kNoise * std::max(kNoise, std::abs(error)));
    row.clear();
    for (const int index : measurements_[i].constants) {
      double& value = *constants_[index].value;
      const double before = std::exchange(value, value * std::exp(kNudge));
      const double slope = (Error(i) - error) / kNudge;
      value = before;
      if (slope != 0) row.emplace_back(index, slope);
      pull[index] -= weight * slope * error;
    }
    system.Add(row, -error, weight);
  }
  for (int i = 0; i < std::ssize(constants_); ++i) {
    const double doubt = doubt_scale_ * constants_[i].doubt;
    system.Add({{i, 1}}, std::log(priors_[i] / *constants_[i].value),
               1 / (doubt * doubt));
    // One that is pulled past its limit stays there.
    if (*constants_[i].value >= constants_[i].max && pull[i] > 0)
      system.Add({{i, 1}}, 0, 1e12);
  }
  return system;
}

void Regression::Fit(std::span<const double> weights) {
  double loss = Loss(weights);
  double damping = 1e-3;
  for (int step = 0; step < kMaxSteps; ++step) {
    const LeastSquares system = Linearize(weights);
    const hardware::Calibration before = calibration_;
    double next = loss;
    while (damping < 1e3) {
      const std::vector<double> moves = system.Solve(damping);
      for (size_t i = 0; i < moves.size(); ++i) {
        double& value = *constants_[i].value;
        value = std::clamp(value * std::exp(std::clamp(moves[i], -0.7, 0.7)),
                           kMinConstant, constants_[i].max);
      }
      next = Loss(weights);
      if (next < loss) break;
      calibration_ = before;
      damping *= 8;
    }
    if (!(next < loss * (1 - kMinGain))) return;
    loss = next;
    damping = std::max(damping / 8, 1e-5);
  }
}

}  // namespace meshplan::calibrate
