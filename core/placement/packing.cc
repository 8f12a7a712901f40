#include "core/placement/packing.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/hardware/topology.h"
#include "core/placement/scorer.h"

namespace meshplan::placement {
namespace {

using hardware::Topology;

// Nodes that will stay together. Its parts are bundles of the digit before.
struct Bundle {
  int first_node;
  int height;
  int first_part;
};

struct Layer {
  std::vector<Bundle> bundles;  // By their first node.
  std::vector<int> parts;
};

Layer Combine(const Topology& topology, const std::vector<Bundle>& parts,
              size_t radix, size_t needed, int least_height) {
  Layer layer;
  std::vector<bool> taken(parts.size());
  std::vector<int> open;
  for (int height = 1;
       height <= topology.top() &&
       (height <= least_height || layer.bundles.size() < needed);
       ++height) {
    open.clear();
    for (int part = 0; part < std::ssize(parts); ++part) {
      if (taken[part] || parts[part].height > height) continue;
      if (!open.empty() &&
          topology.DomainOf(parts[open[0]].first_node, height) !=
              topology.DomainOf(parts[part].first_node, height)) {
        open.clear();
      }
      open.push_back(part);
      if (open.size() < radix) continue;
      layer.bundles.push_back({parts[open[0]].first_node, height,
                               static_cast<int>(layer.parts.size())});
      for (const int member : open) taken[member] = true;
      layer.parts.insert(layer.parts.end(), open.begin(), open.end());
      open.clear();
    }
  }
  std::ranges::sort(layer.bundles, {}, &Bundle::first_node);
  return layer;
}

void Unpack(std::span<const Layer> layers, std::span<const SlotDigit> digits,
            int bundle, int64_t slot, NodeOrder& order) {
  if (digits.empty()) {
    order[slot] = bundle;
    return;
  }
  const Layer& layer = layers[digits.size()];
  for (int64_t i = 0; i < digits.back().radix; ++i) {
    Unpack(layers, digits.first(digits.size() - 1),
           layer.parts[layer.bundles[bundle].first_part + i],
           slot + i * digits.back().stride, order);
  }
}

}  // namespace

NodeOrder Deal(std::span<const SlotDigit> digits) {
  std::vector<int> slots = {0};  // By node.
  for (const SlotDigit& digit : digits) {
    const size_t count = slots.size();
    for (size_t node = count; node < count * digit.radix; ++node) {
      slots.push_back(slots[node - count] + digit.stride);
    }
  }
  NodeOrder order(slots.size());
  for (int node = 0; node < std::ssize(slots); ++node) {
    order[slots[node]] = node;
  }
  return order;
}

NodeOrder Pack(const Topology& topology, std::span<const SlotDigit> digits,
               int first_height, int later_height) {
  int64_t needed = 1;
  for (const SlotDigit& digit : digits) needed *= digit.radix;
  NodeOrder order(needed);
  std::vector<Layer> layers(1);
  for (int node = 0; node < topology.node_count(); ++node) {
    layers[0].bundles.push_back({node, 0, 0});
  }
  for (const SlotDigit& digit : digits) {
    needed /= digit.radix;
    layers.push_back(Combine(topology, layers.back().bundles, digit.radix,
                             needed,
                             layers.size() == 1 ? first_height : later_height));
  }
  const std::vector<Bundle>& whole = layers.back().bundles;
  Unpack(layers, digits,
         std::ranges::min_element(whole, {}, &Bundle::height) - whole.begin(),
         0, order);
  return order;
}

}  // namespace meshplan::placement
