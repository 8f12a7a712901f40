#include "core/reshard/permute.h"

#include <algorithm>
#include <cstdint>

#include "core/layout/layout.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"

namespace meshplan::reshard {
namespace {

// The axes that split in `layout` but not in `other`.
AxisList OnlyIn(const Layout& layout, const Layout& other) {
  const AxisList here = layout.ReplicatedAxes();
  AxisList axes = other.ReplicatedAxes();
  std::erase_if(axes,
                [&](int axis) { return std::ranges::count(here, axis) > 0; });
  return axes;
}

}  // namespace

Permutation::Permutation(const Layout& before, const Layout& after)
    : senders_(before.mesh()), receivers_(after.mesh()) {
  const auto add = [this](const AxisList& read, const AxisList& written) {
    indices_.emplace_back(PositionDigits(receivers_, read),
                          PositionDigits(senders_, written));
  };
  for (int dim = 0; dim < before.rank(); ++dim) {
    if (before.split(dim) != after.split(dim)) {
      add(after.split(dim), before.split(dim));
    }
  }
  // Which of a shard's replicas sends it is told by the axes that become
  // replicated.
  add(OnlyIn(before, after), OnlyIn(after, before));
}

int64_t Permutation::SenderOf(int64_t device_id) const {
  const int64_t receiver = *receivers_.FindDevice(device_id);
  int64_t sender = receiver;
  for (const auto& [read, written] : indices_) {
    int64_t index = 0;
    for (const auto [size, stride] : read) {
      const int64_t coordinate = receiver / stride % size;
      index = index * size + coordinate;
      sender -= coordinate * stride;
    }
    for (auto digit = written.rbegin(); digit != written.rend();
         index /= digit++->size) {
      sender += index % digit->size * digit->stride;
    }
  }
  return senders_.DeviceAt(sender);
}

}  // namespace meshplan::reshard
