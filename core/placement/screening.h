#ifndef MESHPLAN_CORE_PLACEMENT_SCREENING_H_
#define MESHPLAN_CORE_PLACEMENT_SCREENING_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/hardware/devices.h"
#include "core/hardware/topology.h"

namespace meshplan::placement {

// The names of the nodes that a job cannot use, by reason.
class LeftOut {
 public:
  void Add(const std::string& reason, const std::string& node);

  const std::map<std::string, std::vector<std::string>>& groups() const {
    return groups_;
  }

 private:
  std::map<std::string, std::vector<std::string>> groups_;
};

using Fabric = std::vector<hardware::NodeDescription>;

// The nodes that can run a job of `node_count`, fabric by fabric, in the order
// given. Nodes that do not name their type of device count only where the
// others are too few.
absl::StatusOr<std::vector<Fabric>> ScreenNodes(
    std::vector<hardware::NodeDescription> nodes,
    const hardware::DeviceNeed& need, int64_t node_count, LeftOut& left_out,
    Budget& budget);

}  // namespace meshplan::placement

#endif  // MESHPLAN_CORE_PLACEMENT_SCREENING_H_
