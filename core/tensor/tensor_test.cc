#include <string>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/tensor/dim_names.h"
#include "core/tensor/dtype.h"
#include "core/tensor/tensor_type.h"
#include "core/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan {
namespace {

using Names = std::vector<std::string>;

TEST(DType, ReadsEachFrameworksSpelling) {
  for (const char* text :
       {"bfloat16", "torch.bfloat16", "BF16", " jnp.BFloat16\r\n"}) {
    EXPECT_EQ(DType::Parse(text)->name(), "bfloat16") << text;
  }
  EXPECT_EQ(DType::Parse("I8")->bytes(), 1);
  EXPECT_EQ(DType::Parse("<i8")->bytes(), 8);
  EXPECT_EQ(DType::Parse("torch.float")->bytes(), 4);
  EXPECT_EQ(DType::Parse("np.ulonglong")->name(), "uint64");
  EXPECT_EQ(DType::Parse("torch.float4_e2m1fn_x2")->bytes(), 1);
  EXPECT_EQ(DType::Parse("")->name(), "float32");
}

TEST(DType, RefusesSpellingsThatDisagree) {
  for (const char* text : {"float", "INT", "i8", "u8", "f16"}) {
    EXPECT_THAT(DType::Parse(text), IsInvalid("different sizes")) << text;
  }
  for (const char* text : {"np.float", "torch.", "<", "float33"}) {
    EXPECT_THAT(DType::Parse(text), IsInvalid("unknown dtype")) << text;
  }
}

TEST(TensorType, RefusesEachKindOfFault) {
  EXPECT_THAT(TensorType::Create({{-1}}), IsInvalid("negative"));
  EXPECT_THAT(TensorType::Create({{0, kMaxInt64 / 2}}), IsInvalid("overflow"));
  EXPECT_THAT(TensorType::Create({{2}, "", {"a", "b"}}),
              IsInvalid("2 names for 1 dims"));
  EXPECT_THAT(TensorType::Create({{2, 2}, "", {"a", "a"}}),
              IsInvalid("repeats"));
  EXPECT_THAT(TensorType::Create({{2}, "", {"0"}}),
              IsInvalid("cannot name a dim"));
  EXPECT_EQ(TensorType::Create({{2, 3}, "F16", {"*", "*"}})->bytes(), 12);
}

TEST(UnifyNames, AlignsFromTheRight) {
  EXPECT_EQ(UnifyNames(Names{"*", "*", "H", "*"}, Names{"C", "*", "W"}).value(),
            (Names{"*", "C", "H", "W"}));
}

TEST(UnifyNames, LocatesTheFault) {
  EXPECT_THAT(UnifyNames(Names{"N", "H", "W"}, Names{"D", "W"}),
              IsInvalid("'H' (index 1 of ['N', 'H', 'W']) clashes"));
  EXPECT_THAT(UnifyNames(Names{"H", "*"}, Names{"H"}), IsInvalid("misaligned"));
  EXPECT_THAT(UnifyNames(Names{}, Names{"H", "H"}), IsInvalid("right[1]"));
}

}  // namespace
}  // namespace meshplan
