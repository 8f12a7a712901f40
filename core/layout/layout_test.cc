#include "core/layout/layout.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/violations.h"
#include "core/layout/description.h"
#include "core/layout/dim_cut.h"
#include "core/layout/placements.h"
#include "core/layout/respell.h"
#include "core/layout/shard_list.h"
#include "core/layout/sharding.h"
#include "core/layout/spec.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"
#include "core/testing/layouts.h"
#include "core/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan {
namespace {

using ::testing::ElementsAre;

const TensorDescription kTensor = {{8, 16}, "", {"embed", "mlp"}};

absl::StatusOr<std::string> SpecOf(const LayoutDescription& description) {
  const absl::StatusOr<Layout> layout =
      MakeLayout(TestMesh("dp=2,tp=4"), description);
  if (!layout.ok()) return layout.status();
  return FormatSpec(*layout);
}
absl::StatusOr<std::string> FromSpec(const std::string& text) {
  return SpecOf({.tensor = kTensor, .spec = text});
}
absl::StatusOr<std::string> FromPlacements(const std::string& text) {
  return SpecOf({.tensor = kTensor, .placements = text});
}

TEST(Description, HeaderExample) {
  EXPECT_EQ(MakeLayout(TestMesh("tp=4"), {.tensor = {{4096, 14336}, "bfloat16"},
                                          .spec = "None, tp"})
                ->LocalBytes(),
            4096 * 3584 * 2);
}

TEST(Spec, ReadsWhatPeoplePaste) {
  for (const char* text :
       {"(dp, tp)", " ( dp,tp ) , none\r\n", "P(('dp', 'tp'), None)",
        "jax.sharding.PartitionSpec([\"dp\", \"tp\"],)", "(dp, tp), ()"}) {
    EXPECT_EQ(FromSpec(text).value(), "(dp, tp), None") << text;
  }
  EXPECT_THAT(
      TestLayout("dp=2,tp=4", {8}, "P('tp', unreduced={'dp'})").partial(),
      ElementsAre(0));
}

TEST(Spec, NamesTheCause) {
  EXPECT_THAT(FromSpec("(dp, None)"), IsInvalid("None cannot stand"));
  EXPECT_THAT(FromSpec("dp tp"), IsInvalid("expected ',' at 'tp'"));
  EXPECT_THAT(FromSpec("P(dp"), IsInvalid("at the end"));
  EXPECT_THAT(FromSpec("dp,,tp"), IsInvalid("an axis name"));
  EXPECT_THAT(FromSpec("Shard(0)"), IsInvalid("go in placements"));
  EXPECT_THAT(FromSpec("TP"), IsInvalid("its axes are dp=2, tp=4"));
  EXPECT_THAT(FromSpec("tp, tp"), IsInvalid("use it once"));
  EXPECT_THAT(FromSpec("dp, tp, None"), IsInvalid("3 entries for 2 dims"));
}

TEST(Placements, ReadsWhatPeoplePaste) {
  for (const char* text :
       {"Replicate(), Shard(1)", "[R, S(1)]", "(Partial(sum), Shard(dim=-1))",
        "r,shard(mlp),", "[P, Shard('mlp')]"}) {
    EXPECT_EQ(FromPlacements(text).value(), "None, tp") << text;
  }
  EXPECT_EQ(
      FromPlacements("(_StridedShard(dim=0, sf=4), Shard(dim=0))").value(),
      "(tp, dp), None");
}

TEST(Placements, NamesTheCause) {
  EXPECT_THAT(FromPlacements("R, Partial(band)"), IsInvalid("none of sum"));
  EXPECT_THAT(FromPlacements("R, S(2)"), IsInvalid("no dim 2"));
  EXPECT_THAT(FromPlacements("R, S(heads)"),
              IsInvalid("no dim is called 'heads'"));
  EXPECT_THAT(FromPlacements("R, S(0, 1)"), IsInvalid("expected Shard(dim)"));
  EXPECT_THAT(FromPlacements("R"), IsInvalid("one per axis"));
  EXPECT_THAT(FromPlacements("_S(0, 0), S(0)"), IsInvalid("split_factor 0"));
}

TEST(TensorMap, CountsAxesFromTheRight) {
  EXPECT_EQ(
      SpecOf({.tensor = kTensor, .tensor_map = TensorMap{{0}, {1}}}).value(),
      "tp, dp");
  EXPECT_EQ(SpecOf({.tensor = kTensor, .tensor_map = TensorMap{{0, 1}, {-1}}})
                .value(),
            "(tp, dp), None");
  EXPECT_THAT(SpecOf({.tensor = kTensor, .tensor_map = TensorMap{{2}, {-1}}}),
              IsInvalid("outside -1 to 1"));
}

TEST(Rules, ApplyInOrderAsInFlax) {
  const auto apply = [](const std::vector<Rule>& rules) {
    return SpecOf({.tensor = kTensor, .rules = rules}).value();
  };
  EXPECT_EQ(apply({{"vocab", {"tp"}},
                   {"mlp", {"tp"}},
                   {"embed", {"tp"}},
                   {"embed", {"dp"}}}),
            "dp, tp");
  EXPECT_EQ(apply({{"embed", {}}, {"embed", {"dp"}}}), "None, None");
}

TEST(Description, ReportsEveryFault) {
  Violations violations;
  CheckLayout(TestMesh("dp=2,tp=4"),
              {.tensor = {{30, 7}, "float33"},
               .spec = "tp, dp",
               .partial_axes = {"tp", "pp"}},
              violations);
  std::vector<std::string> codes;
  for (const Violation& violation : violations.items()) {
    codes.push_back(violation.code);
  }
  EXPECT_THAT(codes, ElementsAre("BAD_DTYPE", "UNKNOWN_AXIS", "NOT_DIVISIBLE",
                                 "NOT_DIVISIBLE", "AXIS_REUSED"));
  EXPECT_THAT(violations.ToStatus(), IsInvalid("use size 28 or 32"));
  EXPECT_THAT(SpecOf({.tensor = kTensor, .spec = "", .placements = "R, R"}),
              IsInvalid("only one"));
}

TEST(Layout, FiveRowsDifferByRule) {
  const auto rows = [](Uneven uneven) {
    const Layout layout = TestLayout("a=2,b=2", {5}, "(a, b)", uneven);
    Shape sizes;
    for (int position : {0, 1, 2, 3}) {
      sizes.push_back(layout.RangeAt(position, 0).size());
    }
    return sizes;
  };
  EXPECT_THAT(rows(Uneven::kNestedCeil), ElementsAre(2, 1, 1, 1));
  EXPECT_THAT(rows(Uneven::kFlatCeil), ElementsAre(2, 2, 1, 0));
}

TEST(Layout, CutsTheLargestDimWithoutOverflow) {
  const Layout layout =
      MakeLayout(TestMesh("a=4611686018427387905"),
                 {.tensor = {{kMaxInt64}, "bool"}, .placements = "S(0)"})
          .value();
  EXPECT_TRUE(layout.RangeAt(4611686018427387904, 0).empty());
}

TEST(Layout, ShardsEqualThePerElementModel) {
  Random random(3);
  for (int trial = 0; trial < 500; ++trial) {
    const Mesh mesh = RandomMesh(random, 3, 4);
    const Layout layout = RandomLayout(
        random, mesh, {random.Between(0, 13), random.Between(1, 6)},
        RandomUneven(random));
    size_t largest = 0;
    for (const auto& [device, elements] : Holdings(layout).elements) {
      ASSERT_EQ(ElementsOf(layout.shape(), layout.ShardAt(device)), elements)
          << Describe(layout);
      largest = std::max(largest, elements.size());
    }
    ASSERT_EQ(layout.LocalBytes(), 4 * largest);
  }
}

std::vector<Box> BoxesOf(const Layout& layout, int64_t position) {
  Budget budget;
  return layout.BoxesAt(position, budget).value();
}

TEST(Parts, AreEachCutInWholeUnits) {
  const TensorDescription qkv = {
      {48}, "", {}, {{0, 32, 4}, {0, 8, 4}, {0, 8, 4}}};
  const Layout layout = MakeLayout(TestMesh("dp=2,tp=2"),
                                   {.tensor = qkv, .spec = "(tp, plain(dp))"})
                            .value();
  EXPECT_EQ(FormatSpec(layout), "(parts(tp), plain(dp))");
  EXPECT_THAT(BoxesOf(layout, 3),
              ElementsAre(Box{{28, 32}}, Box{{36, 40}}, Box{{44, 48}}));
  EXPECT_THAT(SpecOf({.tensor = qkv, .spec = "tp"}), IsInvalid("2 units of 4"));
  EXPECT_THAT(SpecOf({.tensor = qkv, .spec = "(plain(tp), dp)"}),
              IsInvalid("put it first"));
  EXPECT_EQ(SpecOf({.tensor = qkv, .placements = "R, S(0)"}).value(),
            "plain(tp)");
  EXPECT_THAT(FromSpec("parts(tp)"), IsInvalid("has no parts"));
  const auto with_parts = [](std::vector<DimPart> parts) {
    return TensorType::Create({{8}, "", {}, std::move(parts)});
  };
  EXPECT_THAT(with_parts({{0, 4}, {0, 5}}), IsInvalid("add up to 9"));
  EXPECT_THAT(with_parts({{0, 8, 3}}), IsInvalid("units of 3"));
  EXPECT_THAT(with_parts({{1, 8}}), IsInvalid("no dim 1"));
}

TEST(Sizes, MustMakeUpWhatIsLeftOfTheDim) {
  EXPECT_EQ(FromSpec("Sizes (dp, 0, 8,)").value(), "sizes(dp, 0, 8), None");
  EXPECT_EQ(FromSpec("sizes(dp, 4, 4)").value(), "dp, None");
  EXPECT_THAT(FromSpec("sizes(dp, 3, 4)"), IsInvalid("add up to 7"));
  EXPECT_THAT(FromSpec("sizes(dp, 8)"), IsInvalid("one for each"));
  EXPECT_THAT(FromSpec("sizes(dp, 9, -1)"), IsInvalid("no negative size"));
  EXPECT_THAT(FromSpec("(sizes(dp, 3, 5), tp)"), IsInvalid("do not divide"));
}

TEST(Reductions, ComeFromEitherPlaceButMustAgree) {
  LayoutDescription description;
  description.placements = "Partial('max'), R";
  description.partial_axes = {"tp"};
  description.reductions = {Reduction::kAvg};
  EXPECT_EQ(
      FormatPlacements(MakeLayout(TestMesh("dp=2,tp=4"), description).value())
          .value(),
      "Partial('max'), Partial('avg')");
  description.partial_axes = {"dp", "tp"};
  EXPECT_THAT(SpecOf(description), IsInvalid("avg here, but max"));
  description.partial_axes = {};
  EXPECT_THAT(SpecOf(description), IsInvalid("1 are given for 0"));
}

TEST(CompilerText, ReadsWhatDumpsShow) {
  for (
      const char* text :
      {"{devices=[1,4,2]<=[2,4]T(1,0) last_tile_dim_replicate}",
       "sharding={devices=[1,4,2]0,4,1,5,2,6,3,7 last_tile_dim_replicate}\r\n",
       R"({mhlo.sharding = "{devices=[1,4,2]<=[2,4]T(1,0) last_tile_dims={replicated}}"})",
       R"({devices=[1, 4, 2]<=[2, 4]T(1, 0) last_tile_dim_replicate metadata={op_name="a"}})",
       R"(<@mesh, [{}, {"tp"}]>)", R"([{?}, {"tp", ?}p1])",
       R"(sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}], replicated={"dp"}>)",
       R"(#sdy.sharding_per_value<[<mesh<["dp"=2, "tp"=4]>, [{}, {"tp"}]>]>)"}) {
    EXPECT_EQ(FromSpec(text).value_or("?"), "None, tp")
        << text << FromSpec(text).status();
  }
  EXPECT_EQ(FromSpec("{replicated}").value(), "None, None");
  EXPECT_EQ(FromSpec("{dp, tp}").value(), "(dp, tp), None");
  EXPECT_EQ(FromSpec("{devices=[4,2]<=[8]}").value(), "(dp, tp_0), tp_1");
  EXPECT_EQ(FromSpec(R"([{"tp":(2)2}, {"tp":(1)2}])").value(), "tp_1, tp_0");
}

TEST(CompilerText, AnyListOfDevicesGivesEachItsTile) {
  Random random(6);
  for (int trial = 0; trial < 300; ++trial) {
    const Mesh mesh = Shuffled(
        random, TestMesh(random.Pick<std::string>({"x=6", "a=3,b=2"})));
    std::vector<int64_t> listed = {0, 1, 2, 3, 4, 5};
    if (trial % 3 == 0) listed = {0, 3, 1, 4, 2, 5};
    if (trial % 3 == 1) random.Shuffle(listed);
    const int64_t columns = random.Pick<int64_t>({1, 2, 3, 6});
    const Layout layout =
        MakeLayout(
            mesh, {.tensor = {{6 / columns, columns}},
                   .spec = absl::StrCat("{devices=[", 6 / columns, ",", columns,
                                        "]", absl::StrJoin(listed, ","), "}")})
            .value();
    const Holdings holdings(layout);
    for (int64_t tile = 0; tile < 6; ++tile) {
      ASSERT_THAT(holdings.elements.at(mesh.DeviceAt(listed[tile])),
                  ElementsAre(tile))
          << Describe(layout);
    }
  }
}

TEST(Spec, UnreadableTextHasOneFaultThatSaysSo) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{devices=[2,4]<=[8]", "SYNTAX"},
      {"{devices=[2,4]<=[4]}", "SYNTAX"},
      {"{devices=[2,4]<=[2,4]T(0,0)}", "SYNTAX"},
      {"{devices=[2,1]0,0}", "SYNTAX"},
      {R"(<@mesh, [{"pp"}, {})", "SYNTAX"},
      {"((1, 0), -1)", "SYNTAX"},
      {"P(UNCONSTRAINED, 'tp')", "SYNTAX"},
      {"{manual}", "UNSUPPORTED_SHARDING"},
      {"{maximal device=0}", "UNSUPPORTED_SHARDING"},
      {"{{replicated}, {replicated}}", "UNSUPPORTED_SHARDING"},
      {"{devices=[2,1,4]<=[8] last_tile_dims={manual}}",
       "UNSUPPORTED_SHARDING"},
      {"{devices=[2,2]<=[4]}", "MESH_MISMATCH"},
      {R"([{"tp":(1)3}, {}])", "MESH_MISMATCH"},
      {R"([{"tp"}, {"tp":(1)2}])", "AXIS_REUSED"},
      {"{devices=[8]<=[8]}", "RANK_MISMATCH"}};
  for (const auto& [text, code] : cases) {
    Violations violations;
    CheckLayout(TestMesh("dp=2,tp=4"), {.tensor = kTensor, .spec = text},
                violations);
    ASSERT_EQ(violations.size(), 1) << text;
    EXPECT_EQ(violations.items()[0].code, code) << text;
  }
}

TEST(Placements, CutInMeshOrderWithAnyFactor) {
  Random random(7);
  for (int trial = 0; trial < 3000; ++trial) {
    const Mesh mesh = RandomMesh(random, 4, 3);
    const TensorDescription tensor = {
        {random.OneIn(2) ? random.Between(0, 40) : 36}};
    Sharding literal = {{{}}, {}, Uneven::kNestedCeil};
    std::string text;
    for (int axis = 0; axis < mesh.rank(); ++axis) {
      const int64_t factor = random.Pick<int64_t>({1, 1, 2, 2, 3, 4, 6});
      literal.split[0].push_back(axis);
      literal.cuts[axis].split_factor = factor;
      absl::StrAppend(&text, "_S(0, ", factor, "),");
    }
    const Layout layout =
        MakeLayout(mesh, {.tensor = tensor, .placements = text}).value();
    ASSERT_TRUE(
        Holdings(layout) ==
        Holdings(Layout::Create(mesh, layout.tensor(), literal).value()))
        << text << Describe(layout);
    ASSERT_TRUE(FormatPlacements(layout).ok()) << text << Describe(layout);
  }
}

TEST(Layout, BoxesOfAnyCutEqualThePerElementModel) {
  Random random(5);
  int with_several_boxes = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Mesh mesh = RandomMesh(random, 3, 4);
    const Layout layout = RandomGeneralLayout(
        random, mesh,
        {random.OneIn(2) ? random.Between(0, 30) : 24, random.Between(1, 8)},
        RandomUneven(random));
    SCOPED_TRACE(Describe(layout));
    const Holdings holdings(layout);
    std::vector<int64_t> chosen;
    for (int64_t i = 0; trial % 4 == 0 && i < mesh.device_count(); i += 2)
      chosen.push_back(i);
    Budget budget;
    ShardList list = ShardList::Create(layout, chosen, budget).value();
    int64_t index = 0;
    size_t largest = 0;
    for (const auto& [device, elements] : holdings.elements) {
      largest = std::max(largest, elements.size());
      const Shape local = layout.ShapeAt(device);
      ASSERT_EQ(SaturatingProduct(local), elements.size());
      if (!chosen.empty() && device % 2 == 1) continue;
      const std::vector<Box> boxes = BoxesOf(layout, device);
      with_several_boxes += boxes.size() > 1;
      Elements filled(elements.size(), -1);
      for (size_t i = 0; i < std::max<size_t>(boxes.size(), 1); ++i) {
        const ShardList::Item item = list.At(index++, budget).value();
        ASSERT_EQ(item.position, device);
        ASSERT_TRUE(boxes.empty() ? Volume(item.box) == 0
                                  : item.box == boxes[i]);
        Box place = item.box;
        for (size_t dim = 0; dim < place.size(); ++dim) {
          const int64_t begin =
              item.local_offset.empty() ? 0 : item.local_offset[dim];
          place[dim] = {begin, begin + place[dim].size()};
        }
        const Elements values = ElementsOf(layout.shape(), item.box);
        const Elements places = ElementsOf(local, place);
        for (size_t j = 0; j < values.size(); ++j)
          filled.at(places[j]) = values[j];
      }
      ASSERT_EQ(filled, elements);
    }
    ASSERT_EQ(index, list.size());
    ASSERT_EQ(layout.LocalBytes(), 4 * largest);
    ASSERT_TRUE(Holdings(Simplified(layout)) == holdings);
    ASSERT_TRUE(
        Holdings(MakeLayout(mesh, {.tensor = layout.tensor().Description(),
                                   .spec = FormatSpec(layout),
                                   .uneven = layout.uneven()})
                     .value()) == holdings);
  }
  EXPECT_GT(with_several_boxes, 2000);
}

TEST(ShardList, CostsByThePageAndRefusesTooManyBoxes) {
  Budget budget;
  const Layout layout =
      TestLayout("dp=1000000000,tp=8", {1 << 20}, "strided(tp, 2)");
  ShardList list = ShardList::Create(layout, {}, budget).value();
  EXPECT_EQ(list.size(), 16'000'000'000);
  EXPECT_EQ(list.At(list.size() - 1, budget)->box[0].end, 1 << 20);
  EXPECT_LT(budget.spent(), 10'000);
  const Layout fine =
      TestLayout("tp=2", {int64_t{1} << 41}, "strided(tp, 1099511627776)");
  EXPECT_THAT(ShardList::Create(fine, {}, budget),
              IsExhausted("--max-list-length"));
}

TEST(Layout, RulesAgreeExactlyWhenTheirCutsDo) {
  Random random(4);
  for (int trial = 0; trial < 3000; ++trial) {
    const Mesh mesh = RandomMesh(random, 3, 5);
    const Layout nested = RandomLayout(random, mesh, {random.Between(0, 40)},
                                       Uneven::kNestedCeil);
    const Layout flat =
        Layout::Create(mesh, nested.tensor(),
                       {nested.sharding().split, {}, Uneven::kFlatCeil})
            .value();
    ASSERT_EQ(UnevenRulesAgree(mesh, nested.split(0), nested.shape()[0]),
              Holdings(nested) == Holdings(flat))
        << Describe(nested);
  }
}

}  // namespace
}  // namespace meshplan
