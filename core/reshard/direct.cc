#include "core/reshard/direct.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <vector>

#include "core/mesh/mesh.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {
namespace {

// Appends the steps that change something.
class Builder {
 public:
  explicit Builder(const ReshardTask& task)
      : now(task.source), last_(task.source) {}

  void Add(StepKind kind, bool always = false) {
    if (always || now.split != last_.split || now.partial != last_.partial) {
      route.push_back({kind, now});
    }
    last_ = now;
  }

  Route route;
  Sharding now;

 private:
  Sharding last_;
};

// How many more axes of size `prime` the dim has than it should.
int Surplus(const ReshardTask& task, const Sharding& now, int dim,
            int64_t prime) {
  const auto count = [&](const AxisList& axes) {
    return std::ranges::count_if(
        axes, [&](int axis) { return task.mesh.size(axis) == prime; });
  };
  return count(now.split[dim]) - count(task.target.split[dim]);
}

AxisList Unused(const Mesh& mesh, const Sharding& sharding, int64_t prime) {
  AxisList unused;
  for (int axis = mesh.rank(); axis-- > 0;) {
    const auto uses = [axis](const AxisList& axes) {
      return std::ranges::count(axes, axis) > 0;
    };
    if (mesh.size(axis) == prime && !uses(sharding.partial) &&
        std::ranges::none_of(sharding.split, uses)) {
      unused.push_back(axis);
    }
  }
  return unused;
}

// Gives the dims that lack `prime` an axis from `spare`, while there is one.
void FillUp(const ReshardTask& task, int64_t prime, AxisList spare,
            Sharding& now) {
  for (int dim = 0; dim < task.tensor.rank(); ++dim) {
    for (; Surplus(task, now, dim, prime) < 0 && !spare.empty();
         spare.pop_back()) {
      now.split[dim].push_back(spare.back());
    }
  }
}

// Moves axes of one size from the dims that have too many to those with too
// few.
void Exchange(const ReshardTask& task, int64_t prime, Builder& builder) {
  int lacking = 0;
  for (int dim = 0; dim < task.tensor.rank(); ++dim) {
    lacking += std::max(-Surplus(task, builder.now, dim, prime), 0);
  }
  std::vector<int> giving;
  for (int dim = 0; dim < task.tensor.rank(); ++dim) {
    giving.push_back(
        std::clamp(Surplus(task, builder.now, dim, prime), 0, lacking));
    lacking -= giving.back();
    // Only a dim's last axes can leave it.
    if (giving.back() > 0) {
      std::ranges::stable_partition(builder.now.split[dim], [&](int axis) {
        return task.mesh.size(axis) != prime;
      });
    }
  }
  builder.Add(StepKind::kPermute);
  AxisList given;
  for (int dim = 0; dim < task.tensor.rank(); ++dim) {
    for (AxisList& axes = builder.now.split[dim]; giving[dim]-- > 0;
         axes.pop_back()) {
      given.push_back(axes.back());
    }
  }
  FillUp(task, prime, given, builder.now);
  builder.Add(StepKind::kAllToAll);
}

}  // namespace

Route NaiveRoute(const ReshardTask& task) {
  Builder builder(task);
  builder.now.partial = task.target.partial;
  builder.Add(StepKind::kAllReduce);
  builder.now.split.assign(task.tensor.rank(), {});
  builder.Add(StepKind::kAllGather);
  if (task.reorders) builder.Add(StepKind::kPermute, /*always=*/true);
  builder.now = task.target;
  builder.Add(StepKind::kSlice);
  return builder.route;
}

Route SliceFirstRoute(const ReshardTask& task) {
  std::set<int64_t> primes;
  for (const Axis& axis : task.mesh.axes()) primes.insert(axis.size);
  Builder builder(task);
  builder.now.partial = task.target.partial;
  builder.Add(StepKind::kAllReduce);
  for (int64_t prime : primes) {
    FillUp(task, prime, Unused(task.mesh, builder.now, prime), builder.now);
  }
  builder.Add(StepKind::kSlice);
  for (int64_t prime : primes) Exchange(task, prime, builder);

  // The target, with what is too much at the end of each dim.
  Sharding arranged = task.target;
  for (int64_t prime : primes) {
    AxisList spare = Unused(task.mesh, task.target, prime);
    for (int dim = 0; dim < task.tensor.rank(); ++dim) {
      for (int surplus = Surplus(task, builder.now, dim, prime); surplus-- > 0;
           spare.pop_back()) {
        arranged.split[dim].push_back(spare.back());
      }
    }
  }
  builder.now = arranged;
  builder.Add(StepKind::kPermute, /*always=*/task.reorders);
  builder.now = task.target;
  builder.Add(StepKind::kAllGather);
  return builder.route;
}

}  // namespace meshplan::reshard
