#include <array>
#include <filesystem>
#include <fstream>
#include <latch>
#include <optional>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/admission/cgroup.h"
#include "server/admission/memory_pool.h"
#include "server/admission/work_queue.h"

namespace meshplan {
namespace {

TEST(MemoryPool, AdmitsUpToTheCeilingAndGetsAllBack) {
  MemoryPool pool(100);
  {
    MemoryPool::Lease first(pool);
    MemoryPool::Lease second(pool);
    EXPECT_TRUE(first.GrowTo(60, 100));
    EXPECT_FALSE(second.GrowTo(41, 100));
    EXPECT_TRUE(second.GrowTo(40, 100));
    first.ShrinkTo(10);
    EXPECT_EQ(pool.used(), 50);
  }
  EXPECT_EQ(pool.used(), 0);
}

struct Gate final : WorkQueue::Task {
  void Run() override {
    entered.count_down();
    open.wait();
    ran = true;
  }
  void Complete() override {}
  std::latch entered{1};
  std::latch open{1};
  bool ran = false;
};

TEST(WorkQueue, RefusesWhenFullAndSkipsWithdrawnTasks) {
  Gate running;
  Gate withdrawn;
  Gate late;
  {
    WorkQueue queue({1}, 1);
    ASSERT_TRUE(queue.TrySubmit(&running, 0));
    running.entered.wait();
    EXPECT_TRUE(queue.TrySubmit(&withdrawn, 0));
    EXPECT_FALSE(queue.TrySubmit(&late, 0));
    EXPECT_FALSE(queue.Withdraw(&running));
    EXPECT_TRUE(queue.Withdraw(&withdrawn));
    EXPECT_TRUE(queue.TrySubmit(&late, 0));
    running.open.count_down();
    late.open.count_down();
  }
  EXPECT_TRUE(running.ran && late.ran && !withdrawn.ran);
}

TEST(WorkQueue, FreesAPlaceBeforeItsTaskCompletes) {
  struct Chain final : WorkQueue::Task {
    void Run() override {}
    void Complete() override {
      if (++links == 3 || !queue->TrySubmit(this, 0)) ended.count_down();
    }
    WorkQueue* queue = nullptr;
    int links = 0;
    std::latch ended{1};
  } chain;
  WorkQueue queue({1}, 0);
  chain.queue = &queue;
  ASSERT_TRUE(queue.TrySubmit(&chain, 0));
  chain.ended.wait();
  EXPECT_EQ(chain.links, 3);
}

TEST(WorkQueue, TasksTakeHeavierPlacesAndNeverLighterOnes) {
  Gate grown;
  Gate light;
  Gate heavy;
  Gate borrower;
  WorkQueue queue({1, 1}, 1);
  ASSERT_TRUE(queue.TrySubmit(&grown, 0));
  grown.entered.wait();
  EXPECT_TRUE(queue.TryAdvance(&grown, 1));
  EXPECT_TRUE(queue.TrySubmit(&heavy, 1));
  EXPECT_EQ(queue.occupancy(0).running, 0);
  EXPECT_EQ(queue.occupancy(1).waiting, 1);

  EXPECT_TRUE(queue.TrySubmit(&light, 0));
  light.entered.wait();
  EXPECT_FALSE(queue.TryAdvance(&light, 1));
  EXPECT_TRUE(queue.TrySubmit(&borrower, 0));

  // The heavy place serves its own line first.
  grown.open.count_down();
  heavy.entered.wait();
  EXPECT_EQ(queue.occupancy(0).waiting, 1);
  heavy.open.count_down();
  borrower.entered.wait();
  EXPECT_TRUE(queue.TryAdvance(&borrower, 1));
  light.open.count_down();
  borrower.open.count_down();
}

TEST(WorkQueue, OnlyTheHeaviestLineIsServedInOrder) {
  struct Numbered final : WorkQueue::Task {
    void Run() override { order->push_back(number); }
    void Complete() override {}
    std::vector<int>* order = nullptr;
    int number = 0;
  };
  const auto order_in = [](const std::vector<int>& places) {
    std::vector<int> order;
    std::array<Numbered, 5> tasks;
    Gate first;
    {
      WorkQueue queue(places, tasks.size());
      EXPECT_TRUE(queue.TrySubmit(&first, 0));
      for (int number = 0; Numbered& task : tasks) {
        task.order = &order;
        task.number = number++;
        EXPECT_TRUE(queue.TrySubmit(&task, 0));
      }
      first.open.count_down();
    }
    return order;
  };
  EXPECT_THAT(order_in({1}), ::testing::ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(order_in({1, 0}), ::testing::ElementsAre(0, 4, 1, 3, 2));
}

CgroupLimits LimitsIn(
    const std::string& name,
    const std::vector<std::pair<std::string, std::string>>& files) {
  const std::filesystem::path root = ::testing::TempDir() + name;
  for (const auto& [file, text] : files) {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  }
  return ReadCgroupLimits(root);
}

TEST(Cgroup, Version2TakesTheTightestAncestor) {
  const CgroupLimits limits =
      LimitsIn("v2", {{"proc/self/cgroup", "0::/pod/app\n"},
                      {"sys/fs/cgroup/pod/memory.max", "4096\n"},
                      {"sys/fs/cgroup/pod/cpu.max", "max 100000\n"},
                      {"sys/fs/cgroup/pod/app/memory.max", "max\n"},
                      {"sys/fs/cgroup/pod/app/cpu.max", "250000 100000\n"}});
  EXPECT_EQ(limits.memory_bytes, 4096);
  EXPECT_EQ(limits.cpus, 3);
}

TEST(Cgroup, Version1KnowsItsWordsForUnlimited) {
  const CgroupLimits limits = LimitsIn(
      "v1",
      {{"proc/self/cgroup", "4:memory:/a\n1:cpu,cpuacct:/a\n"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
       {"sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us", "50000\n"},
       {"sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
  EXPECT_EQ(limits.cpus, 1);
}

}  // namespace
}  // namespace meshplan
