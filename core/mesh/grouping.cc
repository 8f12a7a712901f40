#include "core/mesh/grouping.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/mesh/mesh.h"

namespace meshplan {

Grouping::Grouping(const Mesh& mesh, std::span<const int> axes) {
  for (int axis = 0; axis < mesh.rank(); ++axis) {
    const bool within = std::ranges::count(axes, axis) > 0;
    if (within) axes_.push_back(axis);
    const Run run = {mesh.size(axis), mesh.stride(axis)};
    (within ? group_size_ : group_count_) *= run.size;
    std::vector<Run>& runs = within ? within_ : across_;
    if (!runs.empty() && runs.back().stride == run.size * run.stride) {
      runs.back() = {runs.back().size * run.size, run.stride};
    } else {
      runs.push_back(run);
    }
  }
}

int64_t Grouping::OffsetOf(const std::vector<Run>& runs, int64_t index) {
  if (runs.empty()) return 0;
  int64_t offset = 0;
  for (size_t i = runs.size() - 1; i > 0; --i) {
    offset += index % runs[i].size * runs[i].stride;
    index /= runs[i].size;
  }
  return offset + index * runs[0].stride;
}

int64_t Grouping::IndexOf(const std::vector<Run>& runs, int64_t position) {
  int64_t index = 0;
  for (const Run& run : runs) {
    index = index * run.size + position / run.stride % run.size;
  }
  return index;
}

}  // namespace meshplan
