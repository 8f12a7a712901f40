#ifndef MESHPLAN_BENCH_TIMING_H_
#define MESHPLAN_BENCH_TIMING_H_

#include <algorithm>
#include <chrono>
#include <ratio>
#include <utility>
#include <vector>

namespace meshplan {

template <typename Run>
double Milliseconds(const Run& run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  return std::chrono::duration<double, std::milli>(
             std::chrono::steady_clock::now() - start)
      .count();
}

inline double Quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[(values.size() - 1) * share];
}

// The median times of two rivals that take turns, so that noise hits both
// alike.
template <typename First, typename Second>
std::pair<double, double> Race(int rounds, const First& first,
                               const Second& second) {
  std::vector<double> firsts;
  std::vector<double> seconds;
  for (int round = 0; round < rounds; ++round) {
    firsts.push_back(Milliseconds(first));
    seconds.push_back(Milliseconds(second));
  }
  return {Quantile(firsts, 0.5), Quantile(seconds, 0.5)};
}

}  // namespace meshplan

#endif  // MESHPLAN_BENCH_TIMING_H_
