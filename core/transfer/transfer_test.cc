#include "core/transfer/transfer.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/budget.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"
#include "core/testing/layouts.h"
#include "core/testing/testing.h"
#include "core/transfer/device_order.h"
#include "core/transfer/problem.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan::transfer {
namespace {

struct Case {
  std::vector<TensorMove> tensors;
  std::vector<int64_t> lost;
  std::vector<std::vector<int64_t>> nodes;

  TransferDescription description() const { return {tensors, lost, nodes}; }
};

Mesh OnDevices(const Mesh& mesh, int64_t first) {
  std::vector<int64_t> ids(mesh.device_count());
  std::iota(ids.begin(), ids.end(), first);
  return Mesh::Create(mesh.axes(), ids).value();
}

// A large target has more receivers than are visited one by one.
Case RandomCase(Random& random, int max_size = 3, int max_target_size = 8) {
  const Mesh source = RandomMesh(random, 3, max_size);
  const Mesh target = Shuffled(
      random,
      OnDevices(
          RandomMesh(random, 2, random.OneIn(2) ? max_size : max_target_size),
          random.Between(0, 5)));
  Case test;
  for (int kinds = random.Between(1, 3); kinds > 0; --kinds) {
    Shape shape(random.Between(0, 2));
    for (int64_t& size : shape) {
      size = random.Between(random.OneIn(20) ? 0 : 1, 12);
    }
    const auto draw = [&](const Mesh& mesh) {
      const auto make = random.OneIn(3) ? RandomGeneralLayout : RandomLayout;
      return make(random, mesh, shape, RandomUneven(random), false);
    };
    const TensorMove move = {draw(source), draw(target)};
    test.tensors.insert(test.tensors.end(), random.Between(1, 3), move);
  }
  for (int64_t device = 0; device < source.device_count(); ++device) {
    if (!target.FindDevice(device) && random.OneIn(3)) {
      test.lost.push_back(device);
    }
  }
  for (int64_t first = random.OneIn(2) ? 32 : 0; first < 32; first += 3) {
    test.nodes.push_back({first, first + 1, first + 2});
  }
  return test;
}

std::vector<Transfer> ListInPages(const TransferPlan& plan,
                                  std::optional<int64_t> device, int64_t page) {
  std::vector<Transfer> all;
  for (int64_t total = 1; std::ssize(all) < total;) {
    Budget budget;
    const TransferPlan::Listing listing =
        plan.List({std::ssize(all), std::ssize(all) + page}, device, budget)
            .value();
    total = listing.total_count;
    all.insert(all.end(), listing.transfers.begin(), listing.transfers.end());
  }
  return all;
}

int64_t Largest(const std::map<int64_t, int64_t>& bytes) {
  int64_t largest = 0;
  for (const auto& [device, count] : bytes) largest = std::max(largest, count);
  return largest;
}

// Plays the transfers out on elements. Gives the busiest sender of the plain
// rule.
int64_t Play(const Case& test, const TransferPlan& plan,
             const std::vector<Transfer>& transfers) {
  TransferTotals totals;
  std::map<int64_t, int64_t> sent;
  std::map<int64_t, int64_t> received;
  std::vector<std::pair<std::vector<int64_t>, int64_t>> boxes;
  for (int tensor = 0; tensor < std::ssize(test.tensors); ++tensor) {
    std::map<int64_t, Elements> held =
        Holdings(test.tensors[tensor].source).elements;
    for (int64_t device : test.lost) held.erase(device);
    std::map<int64_t, Elements> have = held;
    for (const Transfer& transfer : transfers) {
      if (transfer.tensor != tensor) continue;
      const Elements box =
          ElementsOf(test.tensors[tensor].source.shape(), transfer.box);
      std::vector<int64_t> holders;
      for (const auto& [device, elements] : held) {
        if (std::ranges::includes(elements, box)) holders.push_back(device);
      }
      const int64_t bytes = 4 * box.size();
      EXPECT_GT(bytes, 0);
      have[transfer.to_device_id].insert(have[transfer.to_device_id].end(),
                                         box.begin(), box.end());
      (transfer.from_device_id ? totals.moved_bytes : totals.missing_bytes) +=
          bytes;
      EXPECT_EQ(holders.empty(), !transfer.from_device_id);
      if (!transfer.from_device_id) continue;
      EXPECT_THAT(holders, ::testing::Contains(*transfer.from_device_id));
      sent[*transfer.from_device_id] += bytes;
      received[transfer.to_device_id] += bytes;
      boxes.emplace_back(holders, bytes);
    }
    for (const auto& [device, wanted] :
         Holdings(test.tensors[tensor].target).elements) {
      Elements expected;
      std::ranges::set_union(held[device], wanted,
                             std::back_inserter(expected));
      std::ranges::sort(have[device]);
      EXPECT_EQ(have[device], expected);
      totals.kept_bytes +=
          4 * (held[device].size() + wanted.size() - expected.size());
    }
  }
  EXPECT_EQ(plan.totals().moved_bytes, totals.moved_bytes);
  EXPECT_EQ(plan.totals().missing_bytes, totals.missing_bytes);
  EXPECT_EQ(plan.totals().kept_bytes, totals.kept_bytes);
  EXPECT_EQ(plan.totals().busiest_sender.bytes, Largest(sent));
  EXPECT_EQ(plan.totals().busiest_receiver.bytes, Largest(received));
  std::ranges::stable_sort(boxes, {}, [](const auto& box) {
    return std::pair(box.first.size(), -box.second);
  });
  sent.clear();
  for (const auto& [holders, bytes] : boxes) {
    sent[std::ranges::min(
        holders, {}, [&](int64_t holder) { return sent[holder]; })] += bytes;
  }
  return Largest(sent);
}

auto Fields(const Transfer& transfer) {
  return std::tuple(transfer.tensor, transfer.from_device_id,
                    transfer.to_device_id,
                    ElementsOf(Shape(transfer.box.size(), 12), transfer.box));
}

TEST(TransferPlan, GivesEachDeviceWhatItLacksOnceAndBalancesSenders) {
  Random random(21);
  for (int trial = 0; trial < 2000 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const Case test = RandomCase(random);
    Budget budget;
    const TransferPlan plan =
        TransferPlan::Create(test.description(), budget).value();
    const int64_t plain = Play(
        test, plan, ListInPages(plan, std::nullopt, random.Between(5, 200)));
    EXPECT_LE(plan.totals().busiest_sender.bytes, 1.15 * plain);
  }
}

TEST(TransferPlan, AllRanksAgreeWithTheWholeList) {
  Random random(22);
  for (int trial = 0; trial < 600; ++trial) {
    const Case test = RandomCase(random);
    Budget budget;
    const TransferPlan plan =
        TransferPlan::Create(test.description(), budget).value();
    const std::vector<Transfer> all = ListInPages(plan, std::nullopt, 100000);
    for (const Mesh& mesh :
         {test.tensors[0].source.mesh(), test.tensors[0].target.mesh()}) {
      const int64_t device =
          mesh.DeviceAt(random.Between(0, mesh.device_count() - 1));
      std::multiset<decltype(Fields(all[0]))> expected;
      std::multiset<decltype(Fields(all[0]))> own;
      for (const Transfer& transfer : all) {
        if (transfer.from_device_id == device ||
            transfer.to_device_id == device) {
          expected.insert(Fields(transfer));
        }
      }
      for (const Transfer& transfer : ListInPages(plan, device, 7)) {
        own.insert(Fields(transfer));
      }
      ASSERT_EQ(own, expected) << trial;
    }
  }
}

TEST(TransferPlan, WorkGrowsWithTheDevicesWhenAllPairsOverlap) {
  const auto work = [](int64_t shards) {
    const std::string mesh = absl::StrCat("copy=2,dp=", shards);
    const Case test = {{{TestLayout(mesh, {4000, 4000}, "dp"),
                         TestLayout(mesh, {4000, 4000}, "None, dp")}},
                       {},
                       {}};
    Budget budget;
    EXPECT_EQ(TransferPlan::Create(test.description(), budget)
                  ->List({0, 1 << 20}, 7, budget)
                  ->total_count,
              2 * (shards - 1));
    return budget.spent();
  };
  EXPECT_LT(work(2000), 11 * work(200));
}

TEST(TransferPlan, PrefersASenderOnTheReceiversNode) {
  const auto on = [](const std::vector<int64_t>& ids) {
    return Layout::Create(TestMesh("dp=2", ids),
                          TensorType::Create({{8}}).value(), {{{}}})
        .value();
  };
  const Case test = {{{on({0, 1}), on({2, 3})}}, {}, {{0, 3}, {1, 2}}};
  Budget budget;
  const std::vector<Transfer> transfers =
      ListInPages(TransferPlan::Create(test.description(), budget).value(),
                  std::nullopt, 9);
  ASSERT_EQ(transfers.size(), 2);
  for (const Transfer& transfer : transfers) {
    EXPECT_EQ(*transfer.from_device_id + transfer.to_device_id, 3);
  }
}

TEST(TransferPlan, NamesTheFaultyField) {
  const Layout layout = TestLayout("a=2", {4}, "a");
  const auto plan = [](const Case& test) {
    Budget budget;
    return TransferPlan::Create(test.description(), budget).status();
  };
  EXPECT_THAT(plan({{{layout, TestLayout("a=2", {6}, "a")}}, {}, {}}),
              IsInvalid("tensors[0].target.shape"));
  EXPECT_THAT(
      plan({{{TestLayout("a=2", {4}, "P(unreduced={a})"), layout}}, {}, {}}),
      IsInvalid("source.partial_axes"));
  EXPECT_THAT(plan({{{layout, layout}}, {1}, {}}),
              IsInvalid("lost_device_ids"));
  EXPECT_THAT(plan({{{layout, layout}}, {}, {{0}, {0}}}),
              IsInvalid("nodes[1]"));
  EXPECT_THAT(plan({{{layout, TestLayout("a=4000000000", {4}, "")}}, {}, {}}),
              IsExhausted("--max-group-size"));
}

TEST(TransferPlan, StopsAtEveryCheck) {
  const Case test = {{{TestLayout("a=4,b=6", {64, 64}, "a"),
                       TestLayout("a=5,b=8", {64, 64}, "None, b")}},
                     {},
                     {}};
  ExpectStopsAtEveryCheck([&](Budget& budget) {
    return TransferPlan::Create(test.description(), budget).status();
  });
}

int64_t KeptWith(Case test, const std::vector<int64_t>& ids) {
  for (TensorMove& move : test.tensors) {
    move.target =
        Layout::Create(Mesh::Create(move.target.mesh().axes(), ids).value(),
                       move.target.tensor(), move.target.sharding())
            .value();
  }
  Budget budget;
  return TransferPlan::Create(test.description(), budget)->totals().kept_bytes;
}

// Checks that the replacements keep what they claim to.
int64_t KeptByOrder(const Case& test, std::vector<int64_t>& ids) {
  Budget budget;
  const DeviceOrder order =
      OrderTargetDevices(
          TransferProblem::Create(test.description(), budget).value(), budget)
          .value();
  const std::map<int64_t, int64_t> taker(order.replacements.begin(),
                                         order.replacements.end());
  const Mesh& mesh = test.tensors[0].target.mesh();
  for (int64_t position = 0; position < mesh.device_count(); ++position) {
    const int64_t id = mesh.DeviceAt(position);
    ids.push_back(taker.contains(id) ? taker.at(id) : id);
  }
  EXPECT_EQ(KeptWith(test, ids), order.kept_bytes);
  return order.kept_bytes;
}

TEST(OrderTargetDevices, EqualsBruteForceOnFewDevices) {
  Random random(23);
  for (int trial = 0; trial < 100; ++trial) {
    const Case test = RandomCase(random, 2, 2);
    std::vector<int64_t> ids;
    const int64_t kept = KeptByOrder(test, ids);
    std::ranges::sort(ids);
    int64_t best = 0;
    do {
      best = std::max(best, KeptWith(test, ids));
    } while (std::ranges::next_permutation(ids).found);
    ASSERT_EQ(kept, best) << trial;
  }
}

TEST(OrderTargetDevices, UndoesAShuffleOfManyDevices) {
  Random random(24);
  const Layout source = TestLayout("dp=4,fsdp=40,tp=4", {80, 8}, "fsdp, tp");
  const Case test = {
      {{source, Layout::Create(Shuffled(random, source.mesh()), source.tensor(),
                               source.sharding())
                    .value()}},
      {},
      {}};
  std::vector<int64_t> ids;
  EXPECT_EQ(KeptByOrder(test, ids), 640 * source.LocalBytes());
}

}  // namespace
}  // namespace meshplan::transfer
