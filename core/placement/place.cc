#include "core/placement/place.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/cost/network.h"
#include "core/hardware/topology.h"
#include "core/placement/packing.h"
#include "core/placement/scorer.h"
#include "core/training/job.h"

namespace meshplan::placement {
namespace {

using cost::AxisSpan;
using cost::kCp;
using cost::kDpReplicate;
using cost::kDpShard;
using cost::kEp;
using cost::kExpertDp;
using cost::kPp;
using cost::kTp;
using cost::PerAxis;
using cost::TrafficAxis;
using hardware::Topology;
using training::Job;

constexpr int64_t kPackingWork = 30'000'000;
constexpr int64_t kExactWork = 50'000'000;
constexpr int kMaxExactSlots = 16;

class Placer {
 public:
  Placer(const Job& job, const Topology& topology, PlacementScorer& scorer,
         Budget& budget, int64_t searches)
      : job_(job),
        topology_(topology),
        slots_(job.cluster().node_count),
        searches_(searches),
        scorer_(scorer),
        budget_(budget) {}

  absl::StatusOr<Placement> Run() && {
    best_.order.assign(topology_.given_order().begin(),
                       topology_.given_order().begin() + slots_);
    MP_ASSIGN_OR_RETURN(best_.given, scorer_.ScoreOf(best_.order));
    best_.score = best_.given;
    NodeOrder sorted(slots_);
    std::iota(sorted.begin(), sorted.end(), 0);
    MP_RETURN_IF_ERROR(Offer(sorted));
    MP_RETURN_IF_ERROR(TryPackings({kTp, kCp, kDpShard, kDpReplicate, kPp}));
    if (job_.parallelism().ep > 1) {
      MP_RETURN_IF_ERROR(TryPackings({kEp, kExpertDp, kDpReplicate, kPp}));
    }

    MP_ASSIGN_OR_RETURN(const Score ideal, scorer_.ScoreOf({}));
    best_.optimal = !(ideal < best_.score);
    if (!best_.optimal && slots_ <= kMaxExactSlots) {
      stop_ = budget_.spent() + kExactWork / searches_;
      used_.resize(topology_.domains(1).size());
      MP_RETURN_IF_ERROR(Extend());
      best_.optimal = budget_.spent() < stop_;
    }
    best_.optimal &= std::ranges::all_of(
        best_.order, [&](int node) { return topology_.located(node); });
    return std::move(best_);
  }

 private:
  absl::Status Offer(const NodeOrder& order) {
    MP_ASSIGN_OR_RETURN(const Score score, scorer_.ScoreOf(order));
    if (score < best_.score) {
      best_.order = order;
      best_.score = score;
    }
    return absl::OkStatus();
  }

  // Cuts a slot's number where the axes of one mesh end; the heaviest digit
  // first.
  std::vector<SlotDigit> DigitsOf(std::vector<TrafficAxis> axes) const {
    const PerAxis<AxisSpan>& spans = scorer_.groups().spans;
    std::ranges::stable_sort(
        axes, {}, [&](TrafficAxis axis) { return spans[axis].stride; });
    std::vector<std::pair<double, SlotDigit>> weighed;
    int64_t stride = 1;
    for (const TrafficAxis axis : axes) {
      const int64_t end = scorer_.groups().NodesSpanned(axis);
      if (end > stride) {
        weighed.push_back({-scorer_.weight(axis), {end / stride, stride}});
      }
      stride = std::max(stride, end);
    }
    std::ranges::stable_sort(weighed, {},
                             [](const auto& entry) { return entry.first; });
    std::vector<SlotDigit> digits;
    digits.reserve(weighed.size());
    for (const auto& [weight, digit] : weighed) digits.push_back(digit);
    return digits;
  }

  absl::Status TryPackings(std::vector<TrafficAxis> axes) {
    const std::vector<SlotDigit> digits = DigitsOf(std::move(axes));
    const int64_t stop = budget_.spent() + kPackingWork / searches_;
    // Without spare nodes, every digit takes all levels anyway.
    const int top = topology_.node_count() > slots_ ? topology_.top() : 1;
    std::vector<int> priority(digits.size());
    std::iota(priority.begin(), priority.end(), 0);
    do {
      std::vector<SlotDigit> permuted;
      permuted.reserve(digits.size());
      for (const int digit : priority) permuted.push_back(digits[digit]);
      MP_RETURN_IF_ERROR(Offer(Deal(permuted)));
      for (int first = 1; first <= top; ++first) {
        for (int later = 1; later <= top && budget_.spent() < stop; ++later) {
          MP_RETURN_IF_ERROR(budget_.Spend(int64_t{topology_.node_count()} *
                                           (40 + 10 * topology_.top())));
          MP_RETURN_IF_ERROR(Offer(Pack(topology_, permuted, first, later)));
        }
      }
    } while (std::next_permutation(priority.begin(), priority.end()));
    return absl::OkStatus();
  }

  // Whether the rack before this unused one is its equal, and was just tried.
  bool RepeatsLastRack(int rack) const {
    if (rack == 0 || used_[rack] > 0 || used_[rack - 1] > 0) return false;
    const Range self = topology_.domains(1)[rack];
    const Range last = topology_.domains(1)[rack - 1];
    return self.size() == last.size() &&
           topology_.CommonHeight(last.begin, self.begin) == 2;
  }

  // Branch and bound. The nodes of a rack, the lowest domain, are
  // interchangeable.
  absl::Status Extend() {
    if (std::ssize(partial_) == slots_) return Offer(partial_);
    const std::vector<Range>& racks = topology_.domains(1);
    for (int rack = 0; rack < std::ssize(racks) && budget_.spent() < stop_;
         ++rack) {
      MP_RETURN_IF_ERROR(budget_.Spend(10));
      if (used_[rack] == racks[rack].size() || RepeatsLastRack(rack)) continue;
      partial_.push_back(racks[rack].begin + used_[rack]++);
      MP_ASSIGN_OR_RETURN(const Score bound, scorer_.ScoreOf(partial_));
      if (bound < best_.score) MP_RETURN_IF_ERROR(Extend());
      partial_.pop_back();
      --used_[rack];
    }
    return absl::OkStatus();
  }

  const Job& job_;
  const Topology& topology_;
  const int64_t slots_;
  const int64_t searches_;
  PlacementScorer& scorer_;
  Budget& budget_;
  Placement best_;
  NodeOrder partial_;
  std::vector<int> used_;  // By rack.
  int64_t stop_ = 0;
};

}  // namespace

absl::StatusOr<Placement> PlaceJob(const Job& job, const Topology& topology,
                                   Budget& budget, int64_t searches) {
  if (topology.node_count() < job.cluster().node_count) {
    return InvalidArgument("topology.nodes: ", topology.node_count(),
                           " are fewer than the job's ",
                           job.cluster().node_count);
  }
  MP_ASSIGN_OR_RETURN(PlacementScorer scorer,
                      PlacementScorer::Create(job, topology, budget));
  return Placer(job, topology, scorer, budget, searches).Run();
}

}  // namespace meshplan::placement
