#include "core/mesh/mesh.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/mesh/grouping.h"
#include "core/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan {
namespace {

using Ids = std::vector<int64_t>;

TEST(Mesh, HeaderExample) {
  EXPECT_EQ(Mesh::Create({{"dp", 2}, {"tp", 4}})->Coordinate(6, 1), 2);
}

TEST(Mesh, RefusesEachKindOfFault) {
  EXPECT_THAT(Mesh::Create({{"None", 2}}), IsInvalid("cannot name an axis"));
  EXPECT_THAT(Mesh::Create({{"a b", 2}}), IsInvalid("cannot name an axis"));
  EXPECT_THAT(Mesh::Create({{"a", 2}, {"a", 2}}), IsInvalid("two axes"));
  EXPECT_THAT(Mesh::Create({{std::string(257, 'a'), 2}}),
              IsInvalid("up to 256"));
  EXPECT_THAT(Mesh::Create({{"a", 0}}), IsInvalid("at least 1"));
  EXPECT_THAT(Mesh::Create({{"a", kMaxInt64}, {"b", 2}}),
              IsInvalid("overflows"));
  EXPECT_THAT(Mesh::Create({{"a", 2}}, Ids{0, 1, 2}), IsInvalid("3 ids"));
  EXPECT_THAT(Mesh::Create({{"a", 2}}, Ids{7, 7}), IsInvalid("already listed"));
  EXPECT_THAT(Mesh::Create({{"a", 2}}, Ids{0, -1}), IsInvalid("negative"));
  EXPECT_THAT(Mesh::Create({{"a", 99}}, Ids(99, 5)), IsInvalid("82 more"));
}

TEST(Mesh, FindsIdsWithGaps) {
  const Mesh mesh = Mesh::Create({{"a", 3}}, Ids{10, 3, 100}).value();
  EXPECT_EQ(mesh.FindDevice(100), 2);
  EXPECT_THAT(mesh.PositionOf(0, "device_id"), IsInvalid("device_id"));
}

TEST(Mesh, SplitAvoidsNamesThatAreTaken) {
  const Mesh mesh = Mesh::Create({{"a", 6}, {"a_0", 1}}).value();
  EXPECT_EQ(FormatAxes(mesh.Split({{2, 3}, {1}}).axes()),
            "a_0_=2, a_1=3, a_0=1");
}

TEST(Grouping, EqualsBucketsByCoordinates) {
  Random random(2);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Axis> axes;
    AxisList chosen;
    for (int i = 0, rank = random.Between(0, 4); i < rank; ++i) {
      axes.push_back({absl::StrCat("a", i), random.Between(1, 4)});
      if (random.OneIn(2)) chosen.push_back(i);
    }
    random.Shuffle(chosen);
    const Mesh mesh = Mesh::Create(axes).value();
    std::map<int64_t, Ids> expected;
    for (int64_t position = 0; position < mesh.device_count(); ++position) {
      int64_t first = position;
      for (int axis : chosen) {
        first -= mesh.Coordinate(position, axis) * mesh.stride(axis);
      }
      expected[first].push_back(position);
    }
    const Grouping grouping(mesh, chosen);
    ASSERT_EQ(grouping.group_count(), std::ssize(expected));
    int64_t group = 0;
    for (const auto& [first, members] : expected) {
      ASSERT_EQ(grouping.group_size(), std::ssize(members));
      for (size_t i = 0; i < members.size(); ++i) {
        ASSERT_EQ(grouping.Member(group, i), members[i]);
        ASSERT_EQ(grouping.GroupOf(members[i]), group);
      }
      ++group;
    }
  }
}

}  // namespace
}  // namespace meshplan
