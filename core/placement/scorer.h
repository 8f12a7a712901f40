#ifndef MESHPLAN_CORE_PLACEMENT_SCORER_H_
#define MESHPLAN_CORE_PLACEMENT_SCORER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/cost/lowering.h"
#include "core/cost/network.h"
#include "core/cost/work.h"
#include "core/hardware/topology.h"
#include "core/training/job.h"
#include "core/training/pipeline.h"

namespace meshplan::placement {

// Nodes of a topology, by slot. Slot i runs the ith run of consecutive ranks.
using NodeOrder = std::vector<int>;

// How good an order is; less is better.
struct Score {
  double step_seconds = 0;
  // Breaks ties: how high the hops go, weighed by their axes' traffic.
  double spread = 0;
  cost::PerAxis<int> heights = {};  // The highest that each axis crosses.
  cost::AxisSlowdowns slowdowns = {};

  bool operator<(const Score& other) const {
    return step_seconds != other.step_seconds
               ? step_seconds < other.step_seconds
               : spread < other.spread * (1 - 1e-12);
  }
};

// Scores orders of one job's nodes. A level's links are shared, so an axis is
// as slow as the mean of the levels that its hops between nodes cross. The
// arguments must outlive it.
class PlacementScorer {
 public:
  // For a job whose degrees multiply to its devices.
  static absl::StatusOr<PlacementScorer> Create(
      const training::Job& job, const hardware::Topology& topology,
      Budget& budget);

  // Of only the first slots, it is a lower bound for every way to go on.
  absl::StatusOr<Score> ScoreOf(std::span<const int> order);

  // The seconds that a step loses when this axis's network is half as fast.
  double weight(cost::TrafficAxis axis) const { return weights_[axis]; }

  const cost::Groups& groups() const { return groups_; }

 private:
  // Traffic between two slots.
  struct Hop {
    int from;
    int to;
    int count;  // Of the ranks that make it.
  };

  PlacementScorer(const training::Job& job, const hardware::Topology& topology,
                  std::unique_ptr<cost::Lowerer> lowerer, Budget& budget);

  // From each rank to the one `distance` further round its group.
  void AddHops(cost::TrafficAxis axis, cost::AxisSpan span, int64_t distance,
               bool wraps);
  double StepSeconds(const cost::AxisSlowdowns& slowdowns) const;

  const training::Job& job_;
  const hardware::Topology& topology_;
  Budget& budget_;
  std::unique_ptr<cost::Lowerer> lowerer_;
  const cost::ModelWork* work_ = nullptr;
  cost::Groups groups_;
  training::Pipeline pipeline_;
  double pressure_ = 0;
  // The topology says where NVLink ends. Otherwise the groups that the job
  // keeps within a domain are taken to have it within the lowest level.
  bool knows_nvlink_;
  cost::PerAxis<double> weights_ = {};
  cost::PerAxis<std::vector<Hop>> hops_;
  int64_t work_per_score_;
};

// The job, on a cluster whose NVLink domains are those of `topology`, if that
// has a level of them.
absl::StatusOr<training::Job> WithNvlinkOf(const training::Job& job,
                                           const hardware::Topology& topology);

}  // namespace meshplan::placement

#endif  // MESHPLAN_CORE_PLACEMENT_SCORER_H_
