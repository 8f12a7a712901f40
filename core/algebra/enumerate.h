#ifndef MESHPLAN_CORE_ALGEBRA_ENUMERATE_H_
#define MESHPLAN_CORE_ALGEBRA_ENUMERATE_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {

// Which layouts to list. A count stands for all its ordered factorisations into
// factors above 1.
struct LayoutQuery {
  std::variant<int64_t, Mesh> devices;
  TensorDescription tensor = {};
  std::optional<int64_t> element_count = {};  // In place of the tensor's shape.
  int max_mesh_rank = 0;                      // For all caps, 0 means none.
  int max_tensor_rank = 0;
  int64_t max_local_bytes = 0;
  bool no_replication = false;
  bool several_axes_per_dim = false;
};

// The even layouts of a query, numbered. A layout is a path of choices through
// a small graph whose nodes know how many paths leave them, so neither the
// count nor a late layout needs the ones before it.
class LayoutSpace {
 public:
  static absl::StatusOr<LayoutSpace> Create(LayoutQuery query, Budget& budget);

  int64_t count() const { return nodes_[root_].count; }
  // For 0 <= index < count().
  absl::StatusOr<Layout> At(int64_t index) const;

 private:
  // Dims are chosen first, each after the axes that split it. Then come the
  // axes that a generated mesh has left, and last the order of its axes.
  enum class Choice { kUseAxis, kCloseDim, kEndDims, kSpareAxis, kArrange };

  struct State {
    int64_t elements_left = 1;
    int64_t devices_left = 1;
    int64_t pieces = 0;  // Of the open dim; 0 before its first axis.
    int64_t dims = 0;    // Counted only where it matters; -1 after the last.
    int64_t used = 0;    // Axes that split. For a given mesh, a tally by size.
    int64_t spare = 0;

    bool operator==(const State&) const = default;
    template <typename H>
    friend H AbslHashValue(H hash, const State& s) {
      return H::combine(std::move(hash), s.elements_left, s.devices_left,
                        s.pieces, s.dims, s.used, s.spare);
    }
  };
  struct Option {
    Choice choice;
    int64_t size;
    int64_t ways;  // Concrete choices that lead to the same state.
    State next;
  };
  struct Edge {
    Choice choice;
    int64_t size;
    int64_t first;  // Of the node's paths, the first that takes this edge.
    int node;
  };
  struct Node {
    int64_t count = 0;
    std::vector<Edge> edges;
  };
  // A given mesh's axes of one size. State::used counts them in mixed radix.
  struct SizeClass {
    int64_t size;
    int64_t count;
    int64_t radix;
  };

  LayoutSpace(LayoutQuery query, TensorType tensor)
      : query_(std::move(query)), tensor_(std::move(tensor)) {}

  const Mesh* given_mesh() const { return std::get_if<Mesh>(&query_.devices); }
  void AddDimOptions(const State& state, std::vector<Option>& options) const;
  void AddAxisOptions(const State& state, std::vector<Option>& options) const;
  std::vector<Option> OptionsAt(const State& state) const;
  absl::StatusOr<int> NodeFor(const State& state, Budget& budget);

  LayoutQuery query_;
  TensorType tensor_;
  int64_t max_replicas_ = 0;
  std::vector<int64_t> element_divisors_;
  std::vector<int64_t> device_divisors_;
  std::vector<SizeClass> size_classes_;
  absl::flat_hash_map<State, int> known_;
  std::vector<Node> nodes_ = {
      {.count = 1, .edges = {}}};  // Every path ends at 0.
  int root_ = 0;
  int64_t choices_ = 0;
};

}  // namespace meshplan::algebra

#endif  // MESHPLAN_CORE_ALGEBRA_ENUMERATE_H_
