#include "core/calibrate/calibrate.h"

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/budget.h"
#include "core/cost/estimate.h"
#include "core/hardware/calibration.h"
#include "core/hardware/cluster.h"
#include "core/testing/jobs.h"
#include "core/testing/testing.h"
#include "core/training/job.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan::calibrate {
namespace {

using hardware::Calibration;
using training::Job;

double SecondsOf(const Job& job, const Calibration& calibration) {
  hardware::Cluster cluster = job.cluster();
  cluster.calibration = &calibration;
  Budget budget;
  return cost::EstimateJob(Job::Create(job.model(), cluster, job.training(),
                                       job.parallelism())
                               .value(),
                           budget)
      ->step.total();
}

// Each takes `factor` times its estimate.
std::vector<Run> RunsOf(std::span<const char* const> configs, double factor) {
  std::vector<Run> runs;
  for (const char* config : configs) {
    for (const int64_t tp : {1, 2, 4, 8}) {
      for (const int64_t length : {2048, 4096, 8192}) {
        const Job job =
            TestJob(config, {.dp = 64 / tp, .tp = tp, .zero_stage = 3},
                    TestTraining(kMegatron, length));
        runs.push_back({job, factor * SecondsOf(job, Calibration::BuiltIn())});
      }
    }
  }
  return runs;
}

Outcome OutcomeOf(std::span<const Run> runs) {
  Budget budget;
  return Calibrate(runs, Calibration::BuiltIn(), budget).value();
}

constexpr const char* kModels[] = {
    kLlama8b, R"({"model_type": "llama", "hidden_size": 2048})",
    R"({"model_type": "mistral"})"};

TEST(CalibrateTest, LearnsASlowerClusterFromOtherModels) {
  const Outcome outcome = OutcomeOf(RunsOf(kModels, 1.25));
  EXPECT_TRUE(outcome.held_out_models);
  ASSERT_EQ(outcome.times.size(), 36);
  for (const Comparison& time : outcome.times) {
    EXPECT_NEAR(time.measured / time.before, 1.25, 1e-9);
    EXPECT_NEAR(time.measured / time.held_out, 1, 0.08);
  }
  EXPECT_NE(outcome.calibration.identity, Calibration::BuiltIn().identity);
}

TEST(CalibrateTest, OneRunMovesItALittle) {
  const std::vector<calibrate::Run> runs =
      RunsOf(std::span(kModels).first(1), 1.5);
  const Outcome outcome = OutcomeOf(std::span(runs).first(1));
  const double moved =
      SecondsOf(runs[0].job, outcome.calibration) / outcome.times[0].before;
  EXPECT_GT(moved, 1.005);
  EXPECT_LT(moved, 1.1);
  // A fit without the run has nothing else to go by.
  EXPECT_DOUBLE_EQ(outcome.times[0].held_out, outcome.times[0].before);
}

TEST(CalibrateTest, AWildRunPullsLittle) {
  std::vector<calibrate::Run> runs = RunsOf(std::span(kModels).first(1), 1);
  *runs[5].step_seconds *= 8;
  const Outcome outcome = OutcomeOf(runs);
  EXPECT_NEAR(
      SecondsOf(runs[4].job, outcome.calibration) / *runs[4].step_seconds, 1,
      0.02);
}

TEST(CalibrateTest, LeavesOtherChipsAlone) {
  const Outcome outcome = OutcomeOf(RunsOf(std::span(kModels).first(1), 1.25));
  EXPECT_EQ(outcome.calibration.chips[0].bf16_products,
            Calibration::BuiltIn().chips[0].bf16_products);
}

TEST(CalibrateTest, NamesWhatIsWrongWithARun) {
  Budget budget;
  const calibrate::Run good = RunsOf(std::span(kModels).first(1), 1)[0];
  EXPECT_TRUE(CheckRun(good, budget).ok());
  EXPECT_THAT(CheckRun({good.job}, budget), IsInvalid("no step_seconds"));
  EXPECT_THAT(CheckRun({good.job, *good.step_seconds * 1000}, budget),
              IsInvalid("another unit"));
  EXPECT_THAT(CheckRun({TestJob(kLlama8b, {.dp = 3}), 1}, budget),
              IsInvalid("global batch"));
  EXPECT_THAT(Calibrate({}, Calibration::BuiltIn(), budget),
              IsInvalid("no run"));
}

}  // namespace
}  // namespace meshplan::calibrate
