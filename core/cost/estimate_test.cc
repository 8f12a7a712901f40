#include "core/cost/estimate.h"

#include "core/testing/jobs.h"
#include "core/testing/testing.h"

namespace meshplan::cost {
namespace {

using training::AttentionKernel;
using training::Job;
using training::Parallelism;
using training::Recompute;

constexpr char kGpt175b[] =
    R"({"model_type": "gpt2", "n_layer": 96, "n_embd": 12288, "n_head": 96, "n_positions": 2048, "vocab_size": 51200})";
constexpr double kGib = 1 << 30;

Estimate EstimateOf(const Job& job) {
  Budget budget;
  return EstimateJob(job, budget).value();
}

TEST(MemoryTest, StateFollowsTheZeroPaper) {
  constexpr double kN = 64;
  const double expected[] = {16, 4 + 12 / kN, 2 + 14 / kN, 16 / kN};
  for (int64_t stage = 0; stage <= 3; ++stage) {
    training::Training training = TestTraining(kMegatron);
    training.bf16_gradients = true;
    const Job job =
        TestJob(kLlama8b, {.dp = 64, .zero_stage = stage}, training);
    const StageMemory memory = EstimateOf(job).stages[0].memory;
    EXPECT_DOUBLE_EQ((memory.weights + memory.gradients + memory.optimizer) /
                         job.model().parameter_count(),
                     expected[stage]);
  }
  EXPECT_DOUBLE_EQ(EstimateOf(TestJob(kLlama8b, {})).stages[0].memory.gradients,
                   4 * 8030261248.0);
}

TEST(MemoryTest, ActivationsFollowKorthikanti) {
  constexpr double kS = 2048, kB = 2, kH = 12288, kA = 96, kT = 8;
  const auto per_layer = [&](bool sequence_parallel, Recompute recompute) {
    const Job job = TestJob(
        kGpt175b,
        {.tp = 8,
         .micro_batch_size = 2,
         .sequence_parallel = sequence_parallel,
         .recompute = recompute},
        TestTraining(kMegatron, 2048, 64, AttentionKernel::kMaterialized));
    return EstimateOf(job).stages[0].memory.activations / 96 / (kS * kB * kH);
  };
  EXPECT_DOUBLE_EQ(per_layer(false, Recompute::kNone),
                   10 + 24 / kT + 5 * kA * kS / (kH * kT));
  EXPECT_DOUBLE_EQ(per_layer(true, Recompute::kNone),
                   (34 + 5 * kA * kS / kH) / kT);
  EXPECT_DOUBLE_EQ(per_layer(true, Recompute::kSelective), 34 / kT);
  EXPECT_DOUBLE_EQ(per_layer(false, Recompute::kFull), 2);
}

TEST(MemoryTest, FirstStageHoldsAWholeModelsActivations) {
  const auto first = [](const Parallelism& p) {
    return EstimateOf(TestJob(kLlama8b, p)).stages[0].memory.activations;
  };
  EXPECT_DOUBLE_EQ(first({.pp = 4}), first({}));
  // Korthikanti et al.: interleaving adds (p - 1) / (pv).
  EXPECT_DOUBLE_EQ(first({.pp = 4, .virtual_stages = 2}),
                   first({}) * (1 + 3.0 / 8));
}

TEST(MemoryTest, EpSplitsOnlyExperts) {
  const double experts = 32.0 * 8 * 3 * 4096 * 14336;
  const auto weights = [](int64_t ep) {
    return EstimateOf(TestJob(kMixtral, {.dp = 8, .ep = ep}))
        .stages[0]
        .memory.weights;
  };
  EXPECT_DOUBLE_EQ(weights(1) - weights(8), 2 * experts * 7 / 8);
}

// torchtitan's benchmarks/llama3_h100_202412_torchtitan.md; none of it was
// fitted.
TEST(MemoryTest, IsNearTorchtitansPublishedPeaks) {
  const auto gib = [](const char* config, Parallelism p) {
    p.zero_stage = 3;
    p.sequence_parallel = true;
    return EstimateOf(TestJob(config, p,
                              TestTraining(kTorchtitan, 8192,
                                           p.dp * p.micro_batch_size)))
               .memory.peak /
           kGib;
  };
  EXPECT_NEAR(gib(kLlama8b, {.dp = 8,
                             .micro_batch_size = 2,
                             .recompute = Recompute::kSelective}) /
                  82.4,
              1, 0.1);
  EXPECT_NEAR(gib(kLlama8b, {.dp = 128,
                             .micro_batch_size = 2,
                             .recompute = Recompute::kSelective}) /
                  67.0,
              1, 0.1);
  EXPECT_NEAR(gib(kLlama70b, {.dp = 32,
                              .tp = 8,
                              .micro_batch_size = 16,
                              .recompute = Recompute::kFull}) /
                  71.9,
              1, 0.1);
}

TEST(MemoryTest, FitKeepsItsMargins) {
  const Job job = TestJob(kLlama8b, {.dp = 8, .zero_stage = 1});
  const double peak = EstimateOf(job).memory.peak;
  const auto fit = [&](double usable) {
    hardware::Cluster cluster = job.cluster();
    cluster.device.memory_bytes = usable + 2 * kGib;
    return EstimateOf(Job::Create(job.model(), cluster, job.training(),
                                  job.parallelism())
                          .value())
        .memory.fit;
  };
  EXPECT_EQ(fit(peak * 1.101), Fit::kYes);
  EXPECT_EQ(fit(peak * 1.099), Fit::kMarginal);
  EXPECT_EQ(fit(peak / 1.049), Fit::kMarginal);
  EXPECT_EQ(fit(peak / 1.051), Fit::kNo);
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

TEST(EstimateTest, SaysWhenNoMeasurementBacksIt) {
  EXPECT_TRUE(EstimateOf(TestJob(kLlama8b, {.dp = 8},
                                 TestTraining(kNanotron, 4096, 256)))
                  .caveats.empty());
  EXPECT_THAT(EstimateOf(TestJob(kLlama70b, {.dp = 8},
                                 TestTraining(kNanotron, 4096, 256)))
                  .caveats.ToStatus(),
              IsInvalid("1B to 9B"));
  EXPECT_THAT(EstimateOf(TestJob(kMixtral, {})).caveats.ToStatus(),
              IsInvalid("experts"));
  EXPECT_THAT(
      EstimateOf(TestJob(kMixtral, {}, TestTraining(kTorchtitan, 4096, 8)))
          .caveats.ToStatus(),
      IsInvalid("ships no mixtral"));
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
