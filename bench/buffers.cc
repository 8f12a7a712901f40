// Times the core on the buffers on standard input, for buffers.py.
// Arguments: GROUP_SIZE. Each line has a size, a cost and a previous rank.

#include <cstdint>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "bench/timing.h"
#include "core/base/budget.h"
#include "core/buffers/distribute.h"
#include "core/buffers/problem.h"

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  std::ios::sync_with_stdio(false);
  std::vector<int64_t> sizes;
  std::vector<double> costs;
  std::vector<int64_t> previous;
  for (int64_t size, cost, rank; std::cin >> size >> cost >> rank;) {
    sizes.push_back(size);
    costs.push_back(cost);
    previous.push_back(rank);
  }
  const int64_t ranks = std::stoll(argv[1]);
  using meshplan::buffers::Strategy;
  for (const auto& [description, strategy] :
       {std::pair<meshplan::buffers::BuffersDescription,
                  meshplan::buffers::Strategy>{
            {sizes, ranks}, meshplan::buffers::Strategy::kShampoo},
        {{sizes, ranks, 64, costs}, meshplan::buffers::Strategy::kBalanced},
        {{sizes, ranks, 64, {}, previous},
         meshplan::buffers::Strategy::kBalanced}}) {
    std::vector<double> times(5);
    for (double& time : times) {
      time = meshplan::Milliseconds([&] {
        meshplan::Budget budget;
        CHECK_OK(meshplan::buffers::Distribute(
            meshplan::buffers::BufferProblem::Create(description, budget)
                .value(),
            strategy, budget));
      });
    }
    std::cout << meshplan::Quantile(times, 0.5) << '\n';
  }
}
