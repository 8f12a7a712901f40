#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/factors.h"
#include "core/base/limits.h"
#include "core/base/ordering.h"
#include "core/base/text.h"
#include "core/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan {
namespace {

TEST(Arithmetic, OverflowIsNoticed) {
  EXPECT_EQ(CheckedMul(int64_t{1} << 31, int64_t{1} << 31), int64_t{1} << 62);
  EXPECT_EQ(CheckedMul(int64_t{1} << 32, int64_t{1} << 31), std::nullopt);
  EXPECT_EQ(CheckedAdd(kMaxInt64, 1), std::nullopt);
  EXPECT_EQ(CeilDiv(kMaxInt64, 2), int64_t{1} << 62);
  EXPECT_EQ(CeilDiv(-3, 2), -1);
}

TEST(Text, IsCutBetweenCharactersAndEscaped) {
  EXPECT_EQ(Abbreviate("aéééé", 7), "aé...");
  EXPECT_EQ(Quote("a\nb"), "'a\\nb'");
  EXPECT_EQ(FormatBytes(3 << 29), "1.50 GiB");
}

TEST(Budget, EndsAtTheWorkLimit) {
  Limits limits;
  limits.work.value = 100;
  Budget budget(limits);
  EXPECT_TRUE(budget.Spend(100).ok());
  EXPECT_THAT(budget.Spend(1), IsExhausted("--max-work"));
}

TEST(Budget, AScopeGivesBackWhatWasGrantedInIt) {
  struct Pool : Budget::Supervisor {
    absl::Status Allow(int64_t) override { return absl::OkStatus(); }
    absl::Status Grant(int64_t bytes) override {
      if (bytes > free) return absl::ResourceExhaustedError("full");
      free -= bytes;
      return absl::OkStatus();
    }
    void Release(int64_t bytes) override { free += bytes; }
    int64_t free = 100;
  } pool;
  Budget budget({}, &pool);
  ASSERT_TRUE(budget.Reserve(1, 10).ok());
  for (int turn = 0; turn < 3; ++turn) {
    const Budget::Scope outer(budget);
    ASSERT_TRUE(budget.Reserve(2, 30).ok());
    {
      const Budget::Scope inner(budget);
      ASSERT_TRUE(budget.Reserve(1, 30).ok());
      EXPECT_FALSE(budget.Reserve(1, 1).ok());
    }
    EXPECT_EQ(budget.reserved(), 70);
    EXPECT_EQ(pool.free, 30);
  }
  EXPECT_EQ(budget.reserved(), 10);
  EXPECT_EQ(pool.free, 90);
}

TEST(Factors, DivisorsEqualTrialOfAll) {
  Budget budget;
  for (int64_t n = 1; n < 400; ++n) {
    std::vector<int64_t> expected;
    for (int64_t d = 1; d <= n; ++d) {
      if (n % d == 0) expected.push_back(d);
    }
    EXPECT_EQ(Divisors(n, budget).value(), expected);
  }
}

TEST(Factors, PrimesEqualTrialDivision) {
  Random random(1);
  Budget budget;
  for (int i = 0; i < 2000; ++i) {
    const int64_t n = random.Between(1, int64_t{1} << random.Between(1, 28));
    std::vector<int64_t> expected;
    int64_t rest = n;
    for (int64_t trial = 2; trial * trial <= rest; ++trial) {
      for (; rest % trial == 0; rest /= trial) expected.push_back(trial);
    }
    if (rest > 1) expected.push_back(rest);
    EXPECT_EQ(PrimeFactors(n, budget).value(), expected);
  }
}

TEST(Factors, HugePrimesTakeLittleWork) {
  // The third is a strong pseudoprime to all prime bases up to 31.
  for (const std::vector<int64_t>& primes :
       {std::vector<int64_t>{9223372036854775783},
        {3037000453, 3037000493},
        {149491, 747451, 34233211},
        {2147483647, 2147483647},
        {101, 101, 101, 103}}) {
    Budget budget;
    const int64_t n = std::accumulate(primes.begin(), primes.end(), int64_t{1},
                                      std::multiplies());
    EXPECT_EQ(PrimeFactors(n, budget).value(), primes);
    EXPECT_LT(budget.spent(), 50'000'000);
  }
}

TEST(Ordering, EqualsAStableSort) {
  Random random(1);
  for (int bits : {1, 9, 30, 62}) {
    std::vector<int64_t> keys(random.Between(200, 2000));
    for (int64_t& key : keys) key = random.Between(0, int64_t{1} << bits);
    std::vector<int32_t> expected(keys.size());
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected,
                             [&](int a, int b) { return keys[a] > keys[b]; });
    Budget budget;
    EXPECT_EQ(DescendingOrder(keys, budget).value(), expected);
  }
}

}  // namespace
}  // namespace meshplan
