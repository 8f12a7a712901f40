#include "core/placement/screening.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/hardware/devices.h"
#include "core/hardware/topology.h"

namespace meshplan::placement {
namespace {

using hardware::DeviceMatch;
using hardware::DeviceNeed;
using hardware::MatchDevices;
using hardware::NodeDescription;

// Reasons quote callers' text, and all of them must fit in one response.
constexpr size_t kMaxReasons = 1000;
constexpr size_t kMaxReasonBytes = 400;

}  // namespace

void LeftOut::Add(const std::string& reason, const std::string& node) {
  const std::string brief = Abbreviate(reason, kMaxReasonBytes);
  const bool listed = groups_.size() < kMaxReasons || groups_.contains(brief);
  groups_[listed ? brief : "unusable for yet another reason"].push_back(node);
}

absl::StatusOr<std::vector<Fabric>> ScreenNodes(
    std::vector<NodeDescription> nodes, const DeviceNeed& need,
    int64_t node_count, LeftOut& left_out, Budget& budget) {
  MP_RETURN_IF_ERROR(budget.Reserve(nodes.size(), 2 * sizeof(NodeDescription)));
  std::vector<std::pair<NodeDescription*, bool>> usable;
  absl::flat_hash_map<std::string, int64_t> identified;  // By fabric.
  bool enough_identified = false;
  for (NodeDescription& node : nodes) {
    MP_RETURN_IF_ERROR(budget.Spend(1000 + node.fabric.size()));
    const DeviceMatch match = node.unavailable.empty()
                                  ? MatchDevices(node.devices, need)
                                  : DeviceMatch{node.unavailable};
    if (!match.fault.empty()) {
      left_out.Add(match.fault, node.name);
      continue;
    }
    usable.emplace_back(&node, match.identified);
    if (match.identified && ++identified[node.fabric] == node_count) {
      enough_identified = true;
    }
  }
  std::vector<Fabric> fabrics;
  absl::flat_hash_map<std::string, size_t> indices;
  for (const auto& [node, is_identified] : usable) {
    if (enough_identified && !is_identified) {
      left_out.Add("its type of GPU is not known", node->name);
      continue;
    }
    const auto [found, is_new] = indices.emplace(node->fabric, fabrics.size());
    if (is_new) fabrics.emplace_back();
    fabrics[found->second].push_back(std::move(*node));
  }
  return fabrics;
}

}  // namespace meshplan::placement
