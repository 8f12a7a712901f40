#include "core/placement/decision.h"

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/budget.h"
#include "core/hardware/devices.h"
#include "core/hardware/topology.h"
#include "core/placement/place.h"
#include "core/testing/jobs.h"
#include "core/testing/testing.h"
#include "core/training/job.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan::placement {
namespace {

using hardware::DeviceMatch;
using hardware::DeviceNeed;
using hardware::Devices;
using hardware::MatchDevices;
using hardware::NodeDescription;
using hardware::Topology;
using hardware::TopologyDescription;
using training::Job;

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

constexpr int64_t kGiB = int64_t{1} << 30;

TEST(DevicesTest, EachProductSuitsJustItsProfiles) {
  const std::map<std::string, int64_t> profiles = {
      {"a100-40gb", 40},   {"a100-80gb", 80}, {"h100-80gb", 80},
      {"h100-pcie", 80},   {"h100-nvl", 94},  {"h200-141gb", 140},
      {"b200-180gb", 179}, {"gb200", 185},    {"l40s", 45},
      {"mi300x", 192},     {"mi325x", 256},   {"rtx-pro-6000", 96}};
  const std::map<std::string, std::set<std::string>> suited = {
      {"NVIDIA-H100-80GB-HBM3", {"h100-80gb"}},
      {"nvidia_h100_80gb_hbm3", {"h100-80gb"}},
      {"H100_NVLINK_80GB", {"h100-80gb"}},
      {"nvidia-h100-mega-80gb", {"h100-80gb", "h100-pcie"}},
      {" h100 ", {"h100-80gb", "h100-pcie", "h100-nvl"}},
      {"NVIDIA-H100-PCIe", {"h100-pcie"}},
      {"h100pcie", {"h100-pcie"}},
      {"NVIDIA H100 NVL", {"h100-nvl"}},
      {"NVIDIA-H100-80GB-HBM3-SHARED", {}},
      {"NVIDIA-H100-80GB-HBM3-MIG-7g.80gb", {}},
      {"a100_3g.40gb", {}},
      {"NVIDIA-H800", {}},
      {"NVIDIA-H20", {}},
      {"NVIDIA-H200", {"h200-141gb"}},
      {"NVIDIA-H200-NVL", {}},
      {"NVIDIA-GH200-480GB", {}},
      {"NVIDIA-A100-SXM4-80GB", {"a100-40gb", "a100-80gb"}},
      {"NVIDIA-A100-SXM4-40GB", {"a100-40gb"}},
      {"nvidia-tesla-a100", {"a100-40gb"}},
      {"NVIDIA-A100-80GB-PCIe", {}},
      {"NVIDIA-A10G", {}},
      {"NVIDIA-B200", {"b200-180gb"}},
      {"nvidia-gb200", {"gb200"}},
      {"NVIDIA-L40S", {"l40s"}},
      {"NVIDIA-L40", {}},
      {"nvidia-l4", {}},
      {"AMD_Instinct_MI300X_OAM", {"mi300x"}},
      {"AMD_Instinct_MI300A", {}},
      {"AMD_Instinct_MI325_OAM", {"mi325x"}},
      {"NVIDIA-RTX-PRO-6000", {"rtx-pro-6000"}},
      {"NVIDIA-GeForce-RTX-4090", {}},
      {"Gaudi3", {}},
  };
  for (const auto& [product, expected] : suited) {
    std::set<std::string> found;
    for (const auto& [profile, gib] : profiles) {
      const DeviceMatch match =
          MatchDevices({product}, {profile, 8, gib * kGiB});
      EXPECT_EQ(match.identified, match.fault.empty()) << product;
      if (match.fault.empty()) found.insert(profile);
    }
    EXPECT_EQ(found, expected) << product;
  }
}

TEST(DevicesTest, OnlyStatedFactsCount) {
  const DeviceNeed need = {"h100-80gb", 8, 80 * kGiB};
  for (const Devices& devices : {Devices{}, Devices{"nvidia", 16}}) {
    EXPECT_THAT(MatchDevices(devices, need).fault, IsEmpty());
    EXPECT_FALSE(MatchDevices(devices, need).identified);
  }
  EXPECT_THAT(MatchDevices({"amd"}, need).fault, HasSubstr("'amd', not"));
  EXPECT_THAT(MatchDevices({"h100", 7}, need).fault, HasSubstr("7 of the 8"));
  EXPECT_THAT(MatchDevices({"", 8, 64 * kGiB}, need).fault,
              HasSubstr("64.00 GiB"));
  EXPECT_THAT(MatchDevices({.shared = true}, need).fault, HasSubstr("slices"));
}

Job JobOn(int64_t nodes) {
  return TestJob(kLlama8b, {.dp = nodes, .tp = 8, .zero_stage = 1},
                 TestTraining(kMegatron, 1024, 4 * nodes));
}

Decision Decide(const Job& job, const TopologyDescription& cluster,
                const PlacementOptions& options = {}) {
  Budget budget;
  return DecidePlacement(job, cluster, options, budget).value();
}

std::string CodeOf(const Decision& decision) {
  EXPECT_TRUE(!decision.refusal || decision.nodes.empty());
  return decision.refusal ? decision.refusal->code : "";
}

TEST(DecisionTest, UnusableNodesAreNeitherUsedNorIdle) {
  TopologyDescription cluster = {{{"rack"}},
                                 {{"l", {"r1"}, {"NVIDIA-L40S", 8}},
                                  {"mute", {"r1"}},
                                  {.name = "going", .unavailable = "draining"},
                                  {"a", {"r1"}, {"h100", 8}},
                                  {"b", {"r2"}, {"h100", 8}}}};
  const Decision two = Decide(JobOn(2), cluster);
  EXPECT_THAT(two.nodes, ElementsAre("a", "b"));
  EXPECT_THAT(two.idle_nodes, IsEmpty());
  EXPECT_THAT(two.left_out.groups(),
              ElementsAre(Pair("draining", ElementsAre("going")),
                          Pair(HasSubstr("L40S"), ElementsAre("l")),
                          Pair(HasSubstr("not known"), ElementsAre("mute"))));
  EXPECT_THAT(Decide(JobOn(3), cluster).nodes,
              UnorderedElementsAre("a", "b", "mute"));
  EXPECT_EQ(CodeOf(Decide(JobOn(4), cluster)), "TOO_FEW_NODES");
  EXPECT_THAT(Decide(JobOn(1), cluster, {.device_product = "l40s"}).nodes,
              ElementsAre("l"));
}

TEST(DecisionTest, APlanThatCannotFitGetsNoNodesAndNoConstraints) {
  const Decision decision =
      Decide(TestJob(kLlama70b, {.dp = 8}), {{{"rack"}}, {{"a", {"r1"}}}});
  EXPECT_EQ(CodeOf(decision), "DOES_NOT_FIT");
  EXPECT_FALSE(decision.fabric);
}

TEST(DecisionTest, NodesOfUnknownPlaceAreFarFromAllOthers) {
  for (const char* name : {"unknown", "No-Topology", "no-imds-data"}) {
    const TopologyDescription cluster = {{{"block"}, {"rack"}},
                                         {{"u1", {name, "r1"}},
                                          {"u2", {name, "r1"}},
                                          {"a", {"b1", "r1"}},
                                          {"b", {"b1", "r2"}}}};
    EXPECT_THAT(Decide(JobOn(2), cluster).nodes, ElementsAre("a", "b"));
    const Decision all = Decide(JobOn(4), cluster);
    EXPECT_EQ(all.nodes.size(), 4);
    EXPECT_FALSE(all.optimal);
  }
}

TEST(DecisionTest, TakesTheBestFabricOrDomainThatHoldsTheJob) {
  Random random(5);
  std::set<std::string> codes;
  for (int round = 0; round < 200; ++round) {
    const int64_t needed = random.Between(2, 5);
    const Job job = JobOn(needed);
    const bool strict = random.OneIn(2);
    TopologyDescription cluster = {{{"rack"}}, {}};
    // The sets of nodes that the job may have: fabrics, or their racks.
    std::map<std::string, TopologyDescription> pools;
    std::map<std::string, std::string> pool_of;
    for (int64_t i = random.Between(1, 12); i > 0; --i) {
      const NodeDescription& node = cluster.nodes.emplace_back(
          NodeDescription{.name = absl::StrCat("n", i),
                          .path = {absl::StrCat(random.Between(1, 2))},
                          .fabric = absl::StrCat(random.Between(1, 3))});
      pool_of[node.name] = node.fabric + (strict ? node.path[0] : "");
      pools[pool_of[node.name]].levels = cluster.levels;
      pools[pool_of[node.name]].nodes.push_back(node);
    }
    std::set<double> seconds;
    for (const auto& [name, pool] : pools) {
      if (std::ssize(pool.nodes) < needed) continue;
      Budget budget;
      seconds.insert(
          PlaceJob(job, Topology::Create(pool, budget).value(), budget)
              ->score.step_seconds);
    }
    const Decision decision = Decide(job, cluster, {strict});
    codes.insert(CodeOf(decision));
    ASSERT_EQ(decision.refusal.has_value(), seconds.empty()) << round;
    if (seconds.empty()) continue;
    EXPECT_EQ(decision.score.step_seconds, *seconds.begin()) << round;
    for (const std::string& node : decision.nodes) {
      EXPECT_EQ(pool_of[node], pool_of[decision.nodes[0]]) << round;
    }
    for (const std::string& node : decision.idle_nodes) {
      EXPECT_EQ(pool_of[node][0], pool_of[decision.nodes[0]][0]) << round;
    }
  }
  EXPECT_THAT(codes, ElementsAre("", "NO_COMMON_FABRIC", "NO_SINGLE_DOMAIN",
                                 "TOO_FEW_NODES"));
}

TEST(DecisionTest, StopsWhenCancelled) {
  TopologyDescription cluster = {{{"rack"}}, {}};
  for (int i = 0; i < 40; ++i) {
    cluster.nodes.push_back({absl::StrCat("n", i), {absl::StrCat(i % 5)}});
  }
  ExpectStopsAtEveryCheck([&](Budget& budget) {
    return DecidePlacement(JobOn(4), cluster, {true}, budget).status();
  });
}

}  // namespace
}  // namespace meshplan::placement
