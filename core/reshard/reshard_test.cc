#include "core/reshard/reshard.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/hardware/collective.h"
#include "core/layout/description.h"
#include "core/layout/layout.h"
#include "core/layout/respell.h"
#include "core/layout/sharding.h"
#include "core/mesh/grouping.h"
#include "core/mesh/mesh.h"
#include "core/reshard/permute.h"
#include "core/reshard/route.h"
#include "core/tensor/tensor_type.h"
#include "core/testing/layouts.h"
#include "core/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan::reshard {
namespace {

// Each element that a device holds, with the set of summands added into it.
using Memory = std::map<int64_t, uint64_t>;

// Runs a plan's collectives on elements, and checks that they end at the
// target.
void Play(const Layout& source, const Layout& target, const ReshardPlan& plan) {
  const Grouping summands(source.mesh(), source.partial());
  std::map<int64_t, Memory> memories;
  const Holdings at_start(source);
  for (int64_t group = 0; group < summands.group_count(); ++group) {
    for (int64_t i = 0; i < summands.group_size(); ++i) {
      const int64_t device = source.mesh().DeviceAt(summands.Member(group, i));
      for (int64_t element : at_start.elements.at(device)) {
        memories[device][element] = uint64_t{1} << i;
      }
    }
  }
  ASSERT_TRUE(Holdings(plan.start) == at_start);
  const Layout* before = &plan.start;
  const bool plain =
      Simplified(source).IsPlain() && Simplified(target).IsPlain();
  double received = 0;
  int64_t peak = source.LocalBytes();
  for (const PlannedStep& step : plan.steps) {
    const Mesh& mesh = before->mesh();
    const Grouping groups(mesh, step.axes);
    const bool adds = step.kind == StepKind::kReduceScatter ||
                      step.kind == StepKind::kAllReduce;
    std::map<int64_t, Memory> next;
    std::set<int64_t> senders;
    for (const auto& [device, wanted] : Holdings(step.after).elements) {
      std::vector<int64_t> peers;
      peers.reserve(groups.group_size());
      for (int64_t i = 0; i < groups.group_size(); ++i) {
        peers.push_back(mesh.DeviceAt(
            groups.Member(groups.GroupOf(*mesh.FindDevice(device)), i)));
      }
      if (step.kind == StepKind::kSlice) peers = {device};
      if (step.kind == StepKind::kPermute) {
        const int64_t sender =
            Permutation(*before, step.after).SenderOf(device);
        ASSERT_THAT(peers, ::testing::Contains(sender));
        ASSERT_TRUE(senders.insert(sender).second);
        ASSERT_EQ(Permutation(step.after, *before).SenderOf(sender), device);
        peers = {sender};
      }
      Memory offered;
      for (int64_t peer : peers) {
        for (const auto& [element, sum] : memories[peer]) {
          ASSERT_EQ(adds ? offered[element] & sum : offered[element], 0);
          offered[element] |= sum;
        }
      }
      for (int64_t element : wanted) {
        ASSERT_NE(next[device][element] = offered[element], 0);
      }
      if (step.kind == StepKind::kAllGather ||
          step.kind == StepKind::kAllReduce ||
          step.kind == StepKind::kPermute) {
        ASSERT_EQ(next[device], offered);
      }
    }
    memories = next;
    const int64_t bytes =
        step.kind == StepKind::kAllToAll && !plain
            ? std::max(before->LocalBytes(), step.after.LocalBytes())
            : before->LocalBytes();
    received += bytes * ReceivedShare(step.kind, groups.group_size());
    peak = std::max(peak, step.after.LocalBytes());
    before = &step.after;
  }
  const Holdings at_end(target);
  ASSERT_TRUE(Holdings(*before) == at_end);
  for (const auto& [device, elements] : at_end.elements) {
    for (int64_t element : elements) {
      uint64_t total = 0;
      for (int64_t peer : at_end.summands.at(device)) {
        total += memories[peer][element];
      }
      ASSERT_EQ(total, (uint64_t{2} << (summands.group_size() - 1)) - 1);
    }
  }
  EXPECT_EQ(plan.received_bytes, std::ceil(received - 1e-6));
  EXPECT_EQ(plan.peak_bytes, peak);
  if (plain && source.IsEven() && target.IsEven()) {
    EXPECT_LE(peak, std::max(source.LocalBytes(), target.LocalBytes()));
  }
}

// A target that may keep some of the source's partial axes.
Layout RandomTarget(Random& random, const Layout& source, const Mesh& mesh,
                    Uneven uneven) {
  Sharding sharding =
      RandomLayout(random, mesh, source.shape(), uneven).sharding();
  for (int axis : source.partial()) {
    if (!random.OneIn(3)) continue;
    for (AxisList& axes : sharding.split) std::erase(axes, axis);
    sharding.partial.push_back(axis);
  }
  return Layout::Create(mesh, source.tensor(), sharding).value();
}

TEST(PlanReshard, PlansForAnyCutsEndAtTheTarget) {
  Random random(27);
  for (int trial = 0; trial < 2500 && !HasFailure(); ++trial) {
    const Mesh mesh = TestMesh(random.Pick<std::string>(
        {"a=4", "a=2,b=2", "a=2,b=3", "a=4,b=2", "a=6,b=1", "a=2,b=2,c=2"}));
    const bool uneven = random.OneIn(2);
    Shape shape(random.Between(1, 2));
    for (int64_t& size : shape) {
      size = uneven && random.OneIn(2) ? random.Between(0, 13)
                                       : random.Pick<int64_t>({4, 8, 12, 24});
    }
    const auto rule = [&] {
      return uneven ? RandomUneven(random) : Uneven::kReject;
    };
    const Layout source =
        RandomGeneralLayout(random, mesh, shape, rule(), random.OneIn(2));
    const Layout drawn = RandomGeneralLayout(random, mesh, shape, rule());
    // A target often keeps the source's first cuts, and some of its partial
    // axes.
    const bool related = random.OneIn(3);
    Sharding sharding = (related ? source : drawn).sharding();
    sharding.partial.clear();
    if (related && !sharding.split[0].empty()) sharding.split[0].pop_back();
    const TensorType& type = (related ? source : drawn).tensor();
    const AxisList idle =
        Layout::Create(mesh, type, sharding)->ReplicatedAxes();
    for (int axis : source.partial()) {
      if (std::ranges::count(idle, axis) > 0 && random.OneIn(2))
        sharding.partial.push_back(axis);
    }
    sharding.reductions = source.sharding().reductions;
    const Layout target =
        Layout::Create(random.OneIn(5) ? Shuffled(random, mesh) : mesh, type,
                       sharding)
            .value();
    const bool backwards = source.partial().empty() && random.OneIn(2);
    const Layout& from = backwards ? target : source;
    const Layout& to = backwards ? source : target;
    std::vector<AxisLink> links;
    for (int axis = random.OneIn(6) ? 0 : mesh.rank(); axis < mesh.rank();
         ++axis) {
      links.push_back({mesh.name(axis), {100.0 * (axis + 1), 0.01}});
    }
    SCOPED_TRACE(Describe(from) + Describe(to));
    Budget budget;
    const absl::StatusOr<ReshardPlan> plan =
        PlanReshard(from, to, links, budget);
    if (plan.ok()) {
      Play(from, to, *plan);
    } else {
      ASSERT_THAT(plan, IsInvalid("depends on their order"));
    }
  }
}

TEST(PlanReshard, PackedDimsAreNotGathered) {
  const auto kinds = [](const std::vector<DimPart>& parts,
                        const std::string& from, const std::string& to) {
    const auto make = [&](const std::string& spec) {
      return MakeLayout(TestMesh("dp=2,tp=2"),
                        {.tensor = {{32, 4}, "", {}, parts}, .spec = spec})
          .value();
    };
    Budget budget;
    const ReshardPlan plan =
        PlanReshard(make(from), make(to), {}, budget).value();
    Play(make(from), make(to), plan);
    std::vector<StepKind> kinds;
    kinds.reserve(plan.steps.size());
    for (const PlannedStep& step : plan.steps) kinds.push_back(step.kind);
    return kinds;
  };
  using enum StepKind;
  using ::testing::ElementsAre;
  const std::vector<DimPart> qkv = {{0, 16, 4}, {0, 8, 4}, {0, 8, 4}};
  EXPECT_THAT(kinds(qkv, "tp", "None, tp"), ElementsAre(kAllToAll));
  EXPECT_THAT(kinds(qkv, "tp", "dp"), ElementsAre(kPermute));
  EXPECT_THAT(kinds(qkv, "tp", "plain(tp)"), ElementsAre(kAllToAll, kAllToAll));
  EXPECT_THAT(kinds(qkv, "(tp, plain(dp))", "tp"), ElementsAre(kAllGather));
  EXPECT_THAT(kinds(qkv, "P(tp, unreduced={dp})", "(tp, plain(dp))"),
              ElementsAre(kReduceScatter));
  EXPECT_THAT(kinds({}, "strided(tp, 2)", "tp"), ElementsAre(kAllToAll));
  EXPECT_THAT(kinds({}, "None, dp", "sizes(tp, 2, 30)"),
              ElementsAre(kSlice, kAllGather));
}

TEST(PlanReshard, RandomPlansEndAtTheTarget) {
  Random random(25);
  for (int trial = 0; trial < 2500 && !HasFailure(); ++trial) {
    const Mesh mesh = TestMesh(
        random.Pick<std::string>({"a=2,b=2", "a=2,b=3", "a=4,b=2", "a=6,b=1",
                                  "a=2,b=2,c=2", "a=3,b=4", "a=2,b=3,c=2"}));
    const bool uneven = random.OneIn(2);
    Shape shape(random.Between(0, 2));
    for (int64_t& size : shape) {
      size = uneven ? random.Between(0, 9)
                    : random.Pick<int64_t>({2, 3, 4, 6, 12});
    }
    const Layout source =
        RandomLayout(random, mesh, shape,
                     uneven ? RandomUneven(random) : Uneven::kReject, true);
    const Layout target = RandomTarget(
        random, source, random.OneIn(4) ? Shuffled(random, mesh) : mesh,
        uneven ? RandomUneven(random) : Uneven::kReject);
    std::vector<AxisLink> links;
    for (int axis = random.OneIn(6) ? 0 : mesh.rank(); axis < mesh.rank();
         ++axis) {
      links.push_back(
          {mesh.name(axis),
           {1.0 * random.Between(1, 9), 1.0 * random.Between(0, 3)}});
    }
    SCOPED_TRACE(Describe(source) + Describe(target));
    Budget budget;
    Play(source, target, PlanReshard(source, target, links, budget).value());
  }
}

// Dijkstra's search over all even shardings of the prime axes, each pair of
// which is tried as each kind of step. It knows none of the planner's
// shortcuts.
class PlainSearch {
 public:
  PlainSearch(const Mesh& mesh, const Shape& shape)
      : mesh_(mesh), shape_(shape) {
    List(0, {std::vector<AxisList>(shape.size())});
  }

  Price Cheapest(const Sharding& source, const Sharding& target) const {
    const auto index_of = [&](const Sharding& wanted) {
      return std::ranges::find_if(all_,
                                  [&](const Sharding& s) {
                                    return s.split == wanted.split &&
                                           s.partial == wanted.partial;
                                  }) -
             all_.begin();
    };
    std::set<std::tuple<int64_t, int, size_t>> open = {
        {0, 0, index_of(source)}};
    std::vector<bool> done(all_.size());
    while (true) {
      const auto [cost, steps, at] = open.extract(open.begin()).value();
      if (std::cmp_equal(at, index_of(target))) {
        return {1.0 * cost / mesh_.device_count(), steps};
      }
      if (done[at]) continue;
      done[at] = true;
      for (size_t next = 0; next < all_.size(); ++next) {
        if (done[next] ||
            Bytes(all_[next]) > std::max(Bytes(source), Bytes(target))) {
          continue;
        }
        if (const std::optional<double> share = Share(all_[at], all_[next])) {
          open.emplace(cost + std::llround(*share * Bytes(all_[at]) *
                                           mesh_.device_count()),
                       steps + 1, next);
        }
      }
    }
  }

 private:
  void List(int axis, const Sharding& sharding) {
    if (axis == mesh_.rank()) return all_.push_back(sharding);
    List(axis + 1, sharding);
    Sharding partial = sharding;
    partial.partial.push_back(axis);
    List(axis + 1, partial);
    for (size_t dim = 0; dim < shape_.size(); ++dim) {
      for (size_t place = 0; place <= sharding.split[dim].size() &&
                             shape_[dim] % (mesh_.SizeOf(sharding.split[dim]) *
                                            mesh_.size(axis)) ==
                                 0;
           ++place) {
        Sharding more = sharding;
        more.split[dim].insert(more.split[dim].begin() + place, axis);
        List(axis + 1, more);
      }
    }
  }

  int64_t Bytes(const Sharding& sharding) const {
    int64_t bytes = 4 * SaturatingProduct(shape_);
    for (const AxisList& axes : sharding.split) bytes /= mesh_.SizeOf(axes);
    return bytes;
  }

  std::optional<double> Share(const Sharding& a, const Sharding& b) const {
    if (!std::ranges::includes(a.partial, b.partial)) return std::nullopt;
    AxisList reduced;
    AxisList added;
    AxisList removed;
    std::ranges::set_difference(a.partial, b.partial,
                                std::back_inserter(reduced));
    bool same_pieces = true;
    bool prefixes = true;
    for (size_t dim = 0; dim < shape_.size(); ++dim) {
      same_pieces = same_pieces &&
                    mesh_.SizeOf(a.split[dim]) == mesh_.SizeOf(b.split[dim]);
      const auto [from, to] = std::ranges::mismatch(a.split[dim], b.split[dim]);
      prefixes =
          prefixes && (from == a.split[dim].end() || to == b.split[dim].end());
      removed.insert(removed.end(), from, a.split[dim].end());
      added.insert(added.end(), to, b.split[dim].end());
    }
    if (!prefixes) {
      return same_pieces && reduced.empty() ? std::optional(1.0) : std::nullopt;
    }
    std::ranges::sort(added);
    std::ranges::sort(removed);
    const auto share = [&](StepKind kind, const AxisList& axes) {
      return ReceivedShare(kind, mesh_.SizeOf(axes));
    };
    if (!reduced.empty()) {
      if (!removed.empty() || (!added.empty() && added != reduced)) {
        return std::nullopt;
      }
      return share(
          added.empty() ? StepKind::kAllReduce : StepKind::kReduceScatter,
          reduced);
    }
    if (removed.empty()) return 0;
    if (!added.empty() && added != removed) return std::nullopt;
    return share(added.empty() ? StepKind::kAllGather : StepKind::kAllToAll,
                 removed);
  }

  Mesh mesh_;
  Shape shape_;
  std::vector<Sharding> all_;
};

TEST(PlanReshard, EqualsAPlainSearchInBytesAndSteps) {
  Random random(26);
  for (int trial = 0; trial < 250; ++trial) {
    const Mesh mesh = TestMesh(random.Pick<std::string>(
        {"a=2,b=2,c=2", "a=2,b=3,c=2", "a=3,b=2,c=3", "a=2,b=3,c=5"}));
    Shape shape(random.Between(1, 3));
    for (int64_t& size : shape) size = random.Pick<int64_t>({2, 6, 12, 360});
    const Layout source =
        RandomLayout(random, mesh, shape, Uneven::kReject, random.OneIn(2));
    const Layout target = RandomLayout(random, mesh, shape, Uneven::kReject);
    SCOPED_TRACE(Describe(source) + Describe(target));
    Budget budget;
    const ReshardPlan plan = PlanReshard(source, target, {}, budget).value();
    const Price best =
        PlainSearch(mesh, shape).Cheapest(source.sharding(), target.sharding());
    ASSERT_TRUE(plan.optimal);
    ASSERT_EQ(plan.received_bytes, std::ceil(best.cost));
    ASSERT_EQ(std::ssize(plan.steps), best.steps);
  }
}

ReshardPlan PlanOf(const Layout& source, const Layout& target,
                   std::span<const AxisLink> links = {}) {
  Budget budget;
  return PlanReshard(source, target, links, budget).value();
}

TEST(PlanReshard, SplitsAxesOnlyWhereThatHelps) {
  EXPECT_EQ(FormatAxes(PlanOf(TestLayout("x=4,y=2", {16, 16}, "x, y"),
                              TestLayout("x=4,y=2", {16, 16}, "y, x"))
                           .start.mesh()
                           .axes()),
            "x_0=2, x_1=2, y=2");
  const ReshardPlan plan =
      PlanOf(TestLayout("x=1024,y=128", {4096, 4096}, "x"),
             TestLayout("x=1024,y=128", {4096, 4096}, "y, x"));
  EXPECT_LE(plan.peak_bytes, 4 * 4 * 4096);
  EXPECT_EQ(PlanOf(TestLayout("x=1099511627776", {int64_t{1} << 40}, "x"),
                   TestLayout("x=1099511627776", {int64_t{1} << 40}, ""))
                .start.mesh()
                .rank(),
            1);
}

TEST(PlanReshard, ATransposedDeviceOrderNeedsNoPermute) {
  const Layout source = TestLayout("a=2,b=2", {4, 4}, "a");
  const ReshardPlan plan =
      PlanOf(source, Layout::Create(TestMesh("a=2,b=2", {0, 2, 1, 3}),
                                    source.tensor(), {{{1}, {0}}})
                         .value());
  EXPECT_EQ(plan.received_bytes, 0);
}

TEST(PlanReshard, LinksKeepTrafficOffASlowAxis) {
  const Layout source =
      TestLayout("slow=4,fast=4", {16, 16}, "P(unreduced={slow, fast})");
  const Layout target = TestLayout("slow=4,fast=4", {16, 16}, "");
  EXPECT_EQ(PlanOf(source, target).steps.size(), 1);
  // 768 bytes twice on the fast axis, and 384 on the slow one.
  EXPECT_DOUBLE_EQ(
      PlanOf(source, target, {{{"slow", {1, 0}}, {"fast", {96, 0}}}}).seconds,
      16 + 384);
}

TEST(PlanReshard, LinksAddUpAFastAxisFirstWhereNothingDivides) {
  const ReshardPlan plan =
      PlanOf(TestLayout("x=2,y=2", {9}, "P(unreduced={x, y})"),
             TestLayout("x=2,y=2", {9}, ""), {{{"x", {1, 0}}, {"y", {9, 0}}}});
  EXPECT_DOUBLE_EQ(plan.seconds, 36 + 4);
}

TEST(PlanReshard, AnUnevenVocabularyOnManyAxesIsNotGathered) {
  const std::string mesh = "dp=2,tp=2,cp=2,pp=4,ep=4";
  const Layout source =
      TestLayout(mesh, {50257, 4096}, "pp, (cp, dp)", Uneven::kNestedCeil);
  EXPECT_EQ(PlanOf(source, TestLayout(mesh, source.shape(), "(pp, tp), dp",
                                      Uneven::kNestedCeil))
                    .peak_bytes /
                (1 << 20),
            49);
}

TEST(PlanReshard, APlainAllReduceIsProvedOnMixedPrimes) {
  EXPECT_TRUE(
      PlanOf(TestLayout("dp=6,tp=16", {384, 384, 384}, "P(unreduced={dp, tp})"),
             TestLayout("dp=6,tp=16", {384, 384, 384}, ""))
          .optimal);
}

TEST(PlanReshard, NamesTheFaultyField) {
  const Layout layout = TestLayout("a=2,b=2", {4}, "a");
  Budget budget;
  EXPECT_THAT(PlanReshard(layout, TestLayout("a=2,b=2", {6}, "a"), {}, budget),
              IsInvalid("target.shape"));
  EXPECT_THAT(PlanReshard(layout, TestLayout("a=4", {4}, "a"), {}, budget),
              IsInvalid("PlanTransfer"));
  EXPECT_THAT(
      PlanReshard(layout, TestLayout("a=2,b=2", {4}, "P(unreduced={b})"), {},
                  budget),
      IsInvalid("target.partial_axes"));
  EXPECT_THAT(PlanReshard(layout, layout, {{{"a", {1, 0}}}}, budget),
              IsInvalid("'b' has none"));
  EXPECT_THAT(PlanReshard(layout, layout, {{{"a", {NAN, 0}}}}, budget),
              IsInvalid("links[0]"));
}

TEST(PlanReshard, StopsAtEveryCheck) {
  const Layout source = TestLayout("x=4,y=6", {24, 24}, "x, y");
  ExpectStopsAtEveryCheck([&](Budget& budget) {
    return PlanReshard(source, TestLayout("x=4,y=6", {24, 24}, "y, x"), {},
                       budget)
        .status();
  });
}

}  // namespace
}  // namespace meshplan::reshard
