#include "core/base/factors.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"

namespace meshplan {
namespace {

constexpr int64_t kLargestTrial = 100;

int64_t MulMod(int64_t a, int64_t b, int64_t n) { return Int128{a} * b % n; }

// Miller and Rabin's test, for n without a factor up to kLargestTrial. No
// composite below 2^64 passes for all of these bases.
bool IsPrime(int64_t n) {
  if (n < kLargestTrial * kLargestTrial) return true;
  const int twos = std::countr_zero<uint64_t>(n - 1);
  for (int64_t base : {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37}) {
    int64_t power = 1;
    for (int64_t bits = (n - 1) >> twos; bits > 0; bits /= 2) {
      if (bits % 2 == 1) power = MulMod(power, base, n);
      base = MulMod(base, base, n);
    }
    if (power == 1) continue;
    for (int i = 1; i < twos && power != n - 1; ++i) {
      power = MulMod(power, power, n);
    }
    if (power != n - 1) return false;
  }
  return true;
}

// Pollard's rho: a proper factor of a composite, in about n^(1/4) steps.
absl::StatusOr<int64_t> SomeFactor(int64_t n, Budget& budget) {
  for (int64_t shift = 1;; ++shift) {
    const auto next = [&](int64_t x) -> int64_t {
      return (Int128{x} * x + shift) % n;
    };
    int64_t factor = 1;
    for (int64_t slow = 2, fast = 2; factor == 1;) {
      MP_RETURN_IF_ERROR(budget.Spend(150));
      slow = next(slow);
      fast = next(next(fast));
      factor = std::gcd(slow - fast, n);
    }
    if (factor != n) return factor;
  }
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> PrimeFactors(int64_t n, Budget& budget) {
  std::vector<int64_t> primes;
  for (int64_t trial = 2; trial <= std::min(n / trial, kLargestTrial);
       trial += 1 + trial % 2) {
    for (; n % trial == 0; n /= trial) primes.push_back(trial);
  }
  for (std::vector<int64_t> open = {n}; !open.empty();) {
    MP_RETURN_IF_ERROR(budget.Spend(100));
    const int64_t part = open.back();
    open.pop_back();
    if (!IsPrime(part)) {
      MP_ASSIGN_OR_RETURN(const int64_t factor, SomeFactor(part, budget));
      open.insert(open.end(), {factor, part / factor});
    } else if (part > 1) {
      primes.push_back(part);
    }
  }
  std::ranges::sort(primes);
  return primes;
}

absl::StatusOr<std::vector<int64_t>> Divisors(int64_t n, Budget& budget) {
  MP_ASSIGN_OR_RETURN(const std::vector<int64_t> primes,
                      PrimeFactors(n, budget));
  std::vector<int64_t> divisors = {1};
  size_t first = 0;
  for (size_t i = 0; i < primes.size(); ++i) {
    // A repeated prime only extends the divisors that its last copy made.
    if (i > 0 && primes[i] != primes[i - 1]) first = 0;
    const size_t end = divisors.size();
    MP_RETURN_IF_ERROR(budget.Spend(50 * (end - first)));
    for (; first < end; ++first) {
      divisors.push_back(divisors[first] * primes[i]);
    }
  }
  std::ranges::sort(divisors);
  return divisors;
}

}  // namespace meshplan
