#ifndef MESHPLAN_CORE_CALIBRATE_REGRESSION_H_
#define MESHPLAN_CORE_CALIBRATE_REGRESSION_H_

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/base/budget.h"
#include "core/calibrate/least_squares.h"
#include "core/cost/lowering.h"
#include "core/cost/moments.h"
#include "core/cost/network.h"
#include "core/cost/work.h"
#include "core/hardware/calibration.h"
#include "core/training/job.h"
#include "core/training/pipeline.h"

namespace meshplan::calibrate {

enum class Quantity { kStepSeconds, kPeakBytes };

// Fits a calibration's constants to measurements. It works on logarithms, so
// that errors are relative and constants stay positive.
class Regression {
 public:
  // A constant's prior is its value in `start`, with `doubt_scale` times its
  // doubt.
  Regression(const hardware::Calibration& start, double doubt_scale,
             Budget& budget);
  Regression(const Regression&) = delete;
  Regression& operator=(const Regression&) = delete;

  absl::Status Add(const training::Job& job, Quantity quantity,
                   double measured);

  // Goes on from the present constants. `weights` has one for each measurement,
  // and 0 holds it out.
  void Fit(std::span<const double> weights);

  // With the present constants.
  double Estimate(size_t measurement) const;

  const hardware::Calibration& calibration() const { return calibration_; }
  void Set(const hardware::Calibration& calibration) {
    calibration_ = calibration;
  }

 private:
  struct Measurement {
    training::Job job;  // It points to `calibration_`.
    Quantity quantity;
    double value;
    training::Pipeline pipeline;
    cost::Groups groups;
    cost::Lowered lowered;
    const cost::ModelWork* work;
    double pressure;
    std::vector<cost::StageMemory> stages = {};
    std::vector<int> constants = {};  // Those that can change its estimate.
  };

  double Error(size_t measurement) const;
  double Loss(std::span<const double> weights) const;
  LeastSquares Linearize(std::span<const double> weights);

  hardware::Calibration calibration_;
  std::vector<hardware::Calibration::Constant> constants_;
  std::vector<double> priors_;
  double doubt_scale_;
  Budget& budget_;
  std::deque<cost::Lowerer> lowerers_;
  std::vector<Measurement> measurements_;
};

}  // namespace meshplan::calibrate

#endif  // MESHPLAN_CORE_CALIBRATE_REGRESSION_H_
