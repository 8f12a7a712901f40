#ifndef MESHPLAN_CORE_COST_NETWORK_H_
#define MESHPLAN_CORE_COST_NETWORK_H_

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "core/hardware/calibration.h"
#include "core/hardware/collective.h"
#include "core/training/job.h"

namespace meshplan::cost {

// The axes of a job's meshes along which data moves.
enum TrafficAxis {
  kTp,
  kCp,
  kDpShard,
  kDpReplicate,
  kPp,
  kEp,
  kExpertDp,
  kExpertTp,
  kTrafficAxisCount
};

template <typename T>
using PerAxis = std::array<T, kTrafficAxisCount>;

// A group along an axis has `size` ranks, `stride` apart.
struct AxisSpan {
  int64_t size = 1;
  int64_t stride = 1;
};

// For each axis, 0 if all its groups stay on NVLink, and otherwise the factor,
// from 1, by which its network is slower than a device's port.
using AxisSlowdowns = PerAxis<double>;

// Where the groups of a job's meshes lie on its cluster. It depends on the
// degrees and on dp_replicate alone.
struct Groups {
  explicit Groups(const training::Job& job);

  // The fewest consecutive nodes that hold only whole groups of an axis.
  int64_t NodesSpanned(TrafficAxis axis) const;

  PerAxis<AxisSpan> spans;
  int64_t devices_per_node;
  // Each run of so many consecutive ranks is taken to share an NVLink domain.
  int64_t nvlink_run;
  // On a network that is equally fast between all domains.
  AxisSlowdowns flat_slowdowns = {};
};

// As the job's meshes call it.
std::string_view NameOf(TrafficAxis axis, const training::Job& job);

// What it costs to move data within a group over some axes.
class GroupCost {
 public:
  GroupCost(const training::Job& job, const Groups& groups,
            const AxisSlowdowns& slowdowns,
            std::initializer_list<TrafficAxis> axes,
            const hardware::LibraryCosts& library);

  // `count` all-gathers or reduce-scatters, of `bytes` in all when gathered.
  double Ring(double bytes, double count) const {
    return ring_.Seconds(hardware::Collective::kReduceScatter, size_, bytes,
                         count);
  }
  // `count` exchanges, in which a device sends `bytes` in all.
  double AllToAll(double bytes, double count) const {
    return exchange_.Seconds(hardware::Collective::kAllToAll, size_, bytes,
                             count);
  }
  // The same, where a token that has `copies` rows for the ranks crosses each
  // link only once.
  double Dispatch(double bytes, double count, double copies) const;
  // `count` sends to one neighbour.
  double Send(double bytes, double count) const {
    return size_ > 1 ? send_.Seconds(hardware::Collective::kPermute, size_,
                                     bytes, count)
                     : 0;
  }

 private:
  double size_ = 1;
  double local_ = 1;  // Members that share NVLink, and so their ports.
  double nvlink_bandwidth_ = 1;
  hardware::Link ring_ = {1, 0};
  hardware::Link exchange_ = {1, 0};
  hardware::Link send_ = {1, 0};
};

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_NETWORK_H_
