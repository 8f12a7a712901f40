#ifndef MESHPLAN_CORE_BUFFERS_LEAST_TREE_H_
#define MESHPLAN_CORE_BUFFERS_LEAST_TREE_H_

#include <algorithm>
#include <cstddef>
#include <vector>

namespace meshplan::buffers {

// The least of some keys that change one at a time. A tournament, whose update
// has no branch that depends on the keys.
template <typename Key>
class LeastTree {
 public:
  template <typename KeyAt>
  LeastTree(int size, const KeyAt& key_at) : size_(size), nodes_(2 * size_) {
    for (int i = 0; i < size; ++i) nodes_[size_ + i] = key_at(i);
    for (size_t node = size_; node-- > 1;) {
      nodes_[node] = std::min(nodes_[2 * node], nodes_[2 * node + 1]);
    }
  }

  const Key& least() const { return nodes_[1]; }

  void Set(int index, Key key) {
    size_t node = size_ + index;
    for (; node > 1; node /= 2) {
      nodes_[node] = key;
      key = std::min(key, nodes_[node ^ 1]);
    }
    nodes_[node] = key;
  }

 private:
  size_t size_;
  std::vector<Key> nodes_;
};

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_LEAST_TREE_H_
