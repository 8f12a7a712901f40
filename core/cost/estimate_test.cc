#include "core/cost/estimate.h"

#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/budget.h"
#include "core/cost/network.h"
#include "core/cost/step_time.h"
#include "core/hardware/cluster.h"
#include "core/testing/jobs.h"
#include "core/testing/testing.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"
#include "core/training/precision.h"
#include "core/training/training.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan::cost {
namespace {

using training::Feature;
using training::Job;
using training::Parallelism;
using training::Recompute;

Estimate EstimateOf(const Job& job) {
  Budget budget;
  return EstimateJob(job, budget).value();
}

TEST(TimeTest, InterleavingShrinksTheBubble) {
  for (const int64_t v : {1, 2, 5}) {
    const Seconds step =
        EstimateOf(TestJob(kLlama70b, {.dp = 8,
                                       .tp = 8,
                                       .pp = 8,
                                       .zero_stage = 1,
                                       .virtual_stages = v,
                                       .sequence_parallel = true}))
            .step;
    EXPECT_NEAR(step.bubble / (step.total() - step.bubble) / (7.0 / 64 / v), 1,
                0.2);
  }
}

TEST(TimeTest, OneDeviceDoesNotCommunicate) {
  EXPECT_EQ(EstimateOf(TestJob(kLlama8b, {})).step.communication, 0);
}

TEST(TimeTest, SmallProductsCostMore) {
  const auto device_seconds = [](int64_t tp, int64_t length) {
    return tp *
           EstimateOf(TestJob(kLlama8b, {.tp = tp, .sequence_parallel = true},
                              TestTraining(kMegatron, length)))
               .step.compute /
           length;
  };
  EXPECT_GT(device_seconds(32, 2048), 1.5 * device_seconds(1, 2048));
  EXPECT_GT(device_seconds(1, 128), 1.5 * device_seconds(1, 2048));
}

TEST(TimeTest, EachSettingThatHidesOrSavesWorkIsFaster) {
  const Parallelism p = {.dp = 16,
                         .tp = 2,
                         .ep = 8,
                         .etp = 2,
                         .zero_stage = 1,
                         .sequence_parallel = true};
  const auto seconds = [&](const training::Training& training) {
    return EstimateOf(TestJob(kMixtral, p, training, "b300")).step.total();
  };
  const training::Training plain = TestTraining(kMegatron, 16384);
  for (const Feature feature :
       {Feature::kTpOverlap, Feature::kEpOverlap, Feature::kFusedDispatch,
        Feature::kCudaGraphs, Feature::kFusedLoss, Feature::kBf16Gradients}) {
    training::Training training = plain;
    training.features = {feature};
    EXPECT_LT(seconds(training), seconds(plain)) << static_cast<int>(feature);
  }
  training::Training fp8 = plain;
  fp8.precision = training::Precision::kFp8;
  EXPECT_LT(seconds(fp8), seconds(plain));
}

TEST(TimeTest, RecomputationCostsByTheLayer) {
  const auto compute = [](Recompute recompute, int64_t layers) {
    return EstimateOf(TestJob(kLlama8b, {.recompute = recompute,
                                         .recompute_layers = layers}))
        .step.compute;
  };
  const double none = compute(Recompute::kNone, 0);
  EXPECT_NEAR(compute(Recompute::kFull, 0) / none, 1.3, 0.04);
  EXPECT_NEAR(compute(Recompute::kFull, 8) - none,
              (compute(Recompute::kFull, 0) - none) / 4, 1e-9 * none);
}

TEST(TimeTest, TheRangeWidensOutsideWhatWasMeasured) {
  const auto spread = [](int64_t length, const char* accelerator) {
    const Estimate estimate = EstimateOf(TestJob(
        kLlama8b, {.dp = 8}, TestTraining(kMegatron, length), accelerator));
    EXPECT_LT(estimate.min_step_seconds, estimate.step.total());
    EXPECT_GT(estimate.max_step_seconds, estimate.step.total());
    return estimate.max_step_seconds / estimate.min_step_seconds;
  };
  EXPECT_DOUBLE_EQ(spread(4096, "h100"), spread(8192, "h100"));
  EXPECT_GT(spread(128, "h100"), 1.1 * spread(8192, "h100"));
  EXPECT_GT(spread(8192, "l40s"), 1.1 * spread(8192, "h100"));
}

TEST(EstimateTest, SaysWhenNoMeasurementBacksIt) {
  EXPECT_TRUE(EstimateOf(TestJob(kLlama8b, {.dp = 8},
                                 TestTraining(kNanotron, 4096, 256)))
                  .caveats.empty());
  EXPECT_THAT(EstimateOf(TestJob(kLlama8b, {}, TestTraining(kDeepSpeed)))
                  .caveats.ToStatus(),
              IsInvalid("the memory of DeepSpeed"));
  EXPECT_THAT(EstimateOf(TestJob(kLlama8b, {}, TestTraining(kMegatron), "l40s"))
                  .caveats.ToStatus(),
              IsInvalid("timed for l40s"));
  EXPECT_THAT(
      EstimateOf(TestJob(kMixtral, {}, TestTraining(kTorchtitan, 4096, 8)))
          .caveats.ToStatus(),
      IsInvalid("no mixtral model"));
  EXPECT_THAT(EstimateOf(TestJob(kLlama8b, {.dp = 64, .pp = 4},
                                 TestTraining(kNanotron, 4096, 256)))
                  .caveats.ToStatus(),
              IsInvalid("on each send"));
}

TEST(TimeTest, AnNvlinkDomainIsAsGoodAsANode) {
  const auto seconds = [](int64_t per_node, int64_t domain) {
    const Job job = TestJob(kLlama70b, {.dp = 16, .tp = 16, .zero_stage = 1});
    hardware::Cluster cluster = job.cluster();
    cluster.node_count = 256 / per_node;
    cluster.devices_per_node = per_node;
    cluster.nvlink_domain_size = domain;
    return EstimateOf(Job::Create(job.model(), cluster, job.training(),
                                  job.parallelism())
                          .value())
        .step.total();
  };
  EXPECT_DOUBLE_EQ(seconds(4, 72), seconds(64, 0));
  EXPECT_GT(seconds(4, 0), 1.2 * seconds(4, 72));
}

TEST(TimeTest, AWindowShortensAttention) {
  const auto seconds = [](const char* window) {
    const std::string config = absl::StrCat(
        R"({"model_type": "mistral", "sliding_window": )", window, "}");
    return EstimateOf(
               TestJob(config, {.dp = 8}, TestTraining(kMegatron, 32768)))
        .step.compute;
  };
  EXPECT_EQ(seconds("32768"), seconds("null"));
  EXPECT_LT(seconds("1024"), 0.7 * seconds("null"));
}

TEST(GroupsTest, SpansAreThoseOfTheMeshes) {
  const Groups groups(TestJob(
      kMixtral,
      {.dp = 6, .tp = 2, .pp = 5, .cp = 4, .ep = 8, .dp_replicate = 2}));
  const std::pair<TrafficAxis, AxisSpan> expected[] = {
      {kTp, {2, 1}},           {kCp, {4, 2}},  {kDpShard, {3, 8}},
      {kDpReplicate, {2, 24}}, {kPp, {5, 48}}, {kEp, {8, 1}},
      {kExpertDp, {3, 8}}};
  for (const auto& [axis, span] : expected) {
    EXPECT_EQ(groups.spans[axis].size, span.size) << axis;
    EXPECT_EQ(groups.spans[axis].stride, span.stride) << axis;
  }
}

TEST(EstimateTest, AdmitsOnlyWhatIsValidAndFits) {
  const auto verdict = [](const Parallelism& p, TestFramework framework) {
    return EstimateOf(TestJob(kLlama8b, p, TestTraining(framework, 2048)))
        .verdict();
  };
  EXPECT_EQ(verdict({.dp = 8, .tp = 4}, kMegatron), Verdict::kAdmit);
  EXPECT_EQ(verdict({.dp = 6, .tp = 4}, kMegatron), Verdict::kRefuse);
  EXPECT_EQ(verdict({.dp = 8}, kMegatron), Verdict::kRefuse);
  EXPECT_EQ(verdict({.dp = 8, .tp = 4, .zero_stage = 1}, kNanotron),
            Verdict::kUnsure);
}

TEST(EstimateTest, RefusesSizesThatOverflow) {
  Budget budget;
  EXPECT_THAT(EstimateJob(TestJob(kLlama8b, {.micro_batch_size = 1 << 30},
                                  TestTraining(kMegatron, 1 << 30, 1 << 30)),
                          budget),
              IsInvalid("overflows"));
}

}  // namespace
}  // namespace meshplan::cost
