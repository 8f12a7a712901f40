#include "core/algebra/enumerate.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/factors.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/layout/dim_digits.h"
#include "core/layout/layout.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {
namespace {

template <typename T>
T TakeAt(std::vector<T>& items, int64_t index) {
  const T item = items[index];
  items.erase(items.begin() + index);
  return item;
}

absl::Status CheckQuery(const LayoutQuery& query) {
  if (const int64_t* count = std::get_if<int64_t>(&query.devices);
      count && *count < 1) {
    return InvalidArgument("device_count: ", *count, " must be at least 1");
  }
  if (query.element_count && *query.element_count < 1) {
    return InvalidArgument("element_count: ", *query.element_count,
                           " must be at least 1");
  }
  if (query.element_count &&
      !(query.tensor.shape.empty() && query.tensor.dim_names.empty() &&
        query.tensor.parts.empty())) {
    return InvalidArgument(
        "element_count: give it or a shape, with its dim_names and parts, but "
        "not both");
  }
  for (const auto& [field, cap] :
       {std::pair<const char*, int64_t>{"max_mesh_rank", query.max_mesh_rank},
        {"max_tensor_rank", query.max_tensor_rank},
        {"max_local_bytes", query.max_local_bytes}}) {
    if (cap < 0) {
      return InvalidArgument(field, ": ", cap, " must not be negative");
    }
  }
  return absl::OkStatus();
}

bool Within(int64_t count, int64_t cap) { return cap == 0 || count <= cap; }

}  // namespace

absl::StatusOr<LayoutSpace> LayoutSpace::Create(LayoutQuery query,
                                                Budget& budget) {
  MP_RETURN_IF_ERROR(CheckQuery(query));
  MP_RETURN_IF_ERROR(budget.limits().rank.Check(
      "shape",
      std::max(query.tensor.shape.size(), query.tensor.dim_names.size())));
  if (query.element_count) query.tensor.shape = {*query.element_count};
  MP_ASSIGN_OR_RETURN(TensorType tensor, TensorType::Create(query.tensor));
  LayoutSpace space(query, tensor);
  State start;
  if (query.element_count) {
    start.elements_left = *query.element_count;
    MP_ASSIGN_OR_RETURN(space.element_divisors_,
                        Divisors(start.elements_left, budget));
  }
  if (const Mesh* mesh = space.given_mesh()) {
    start.devices_left = mesh->device_count();
    int64_t radix = 1;
    for (const Axis& axis : mesh->axes()) {
      if (std::ranges::count(space.size_classes_, axis.size, &SizeClass::size) >
          0) {
        continue;
      }
      space.size_classes_.push_back(
          {axis.size, std::ranges::count(mesh->axes(), axis.size, &Axis::size),
           radix});
      radix = SaturatingMul(radix, space.size_classes_.back().count + 1);
    }
  } else {
    start.devices_left = std::get<int64_t>(query.devices);
    MP_ASSIGN_OR_RETURN(space.device_divisors_,
                        Divisors(start.devices_left, budget));
  }
  // Both filters bound the product of the axes that split nothing.
  space.max_replicas_ = query.no_replication ? 1 : start.devices_left;
  if (query.max_local_bytes > 0 && tensor.bytes() > 0) {
    space.max_replicas_ = std::min(
        space.max_replicas_,
        start.devices_left / CeilDiv(tensor.bytes(), query.max_local_bytes));
  }
  MP_ASSIGN_OR_RETURN(space.root_, space.NodeFor(start, budget));
  return space;
}

void LayoutSpace::AddDimOptions(const State& state,
                                std::vector<Option>& options) const {
  const bool counted = !query_.element_count || query_.max_tensor_rank > 0;
  const auto close = [&](int64_t size, int64_t elements_left) {
    if (state.pieces > 0 && size % state.pieces != 0) return;
    State next = state;
    next.elements_left = elements_left;
    next.pieces = 0;
    next.dims += counted;
    options.push_back({Choice::kCloseDim, size, 1, next});
  };
  if (!query_.element_count) return close(tensor_.shape()[state.dims], 1);
  for (int64_t size : element_divisors_) {
    if (size > 1 && state.elements_left % size == 0) {
      close(size, state.elements_left / size);
    }
  }
}

void LayoutSpace::AddAxisOptions(const State& state,
                                 std::vector<Option>& options) const {
  if (state.pieces > 0 && !query_.several_axes_per_dim) return;
  const int64_t to_divide = query_.element_count
                                ? state.elements_left
                                : MaxEvenPieces(tensor_, state.dims);
  const auto use = [&](int64_t size, int64_t ways, int64_t tally) {
    if (ways == 0 || state.devices_left % size != 0) return;
    State next = state;
    next.pieces = std::max<int64_t>(state.pieces, 1) * size;
    next.devices_left /= size;
    next.used += tally;
    if (to_divide % next.pieces == 0) {
      options.push_back({Choice::kUseAxis, size, ways, next});
    }
  };
  for (const auto& [size, count, radix] : size_classes_) {
    use(size, count - state.used / radix % (count + 1), radix);
  }
  if (!Within(state.used + 1, query_.max_mesh_rank)) return;
  for (int64_t size : device_divisors_) {
    if (size > 1) use(size, 1, 1);
  }
}

std::vector<LayoutSpace::Option> LayoutSpace::OptionsAt(
    const State& state) const {
  std::vector<Option> options;
  if (state.dims >= 0) {
    const bool complete = query_.element_count ? state.elements_left == 1
                                               : state.dims == tensor_.rank();
    if (complete && state.devices_left <= max_replicas_) {
      options.push_back({Choice::kEndDims,
                         0,
                         1,
                         {.devices_left = state.devices_left,
                          .dims = -1,
                          .used = state.used}});
    } else if (!complete && Within(state.dims + 1, query_.max_tensor_rank)) {
      AddDimOptions(state, options);
      AddAxisOptions(state, options);
    }
  } else if (given_mesh()) {
    if (Within(given_mesh()->rank(), query_.max_mesh_rank)) {
      options.push_back({Choice::kArrange, 0, 1, {}});
    }
  } else if (state.devices_left == 1) {
    int64_t ways = 1;
    for (int64_t i = 1; i <= state.used; ++i) {
      ways = SaturatingMul(ways, state.spare + i);
    }
    options.push_back({Choice::kArrange, 0, ways, {}});
  } else if (Within(state.used + state.spare + 1, query_.max_mesh_rank)) {
    for (int64_t size : device_divisors_) {
      if (size == 1 || state.devices_left % size != 0) continue;
      State next = state;
      next.devices_left /= size;
      ++next.spare;
      options.push_back({Choice::kSpareAxis, size, 1, next});
    }
  }
  return options;
}

absl::StatusOr<int> LayoutSpace::NodeFor(const State& state, Budget& budget) {
  if (const auto found = known_.find(state); found != known_.end()) {
    return found->second;
  }

  const std::vector<Option> options = OptionsAt(state);
  MP_RETURN_IF_ERROR(budget.Spend(30 * tensor_.parts().size()));
  choices_ += 4 + options.size() +
              (element_divisors_.size() + device_divisors_.size()) / 16;
  MP_RETURN_IF_ERROR(budget.limits().list_length.Check(
      "choices to count over (give a mesh or a shape)", choices_));
  MP_RETURN_IF_ERROR(
      budget.Spend(300 + 60 * options.size() +
                   5 * (element_divisors_.size() + device_divisors_.size())));
  MP_RETURN_IF_ERROR(budget.Reserve(options.size() + 4, 2 * sizeof(Edge)));
  Node node;
  for (const Option& option : options) {
    int next = 0;
    if (option.choice != Choice::kArrange) {
      MP_ASSIGN_OR_RETURN(next, NodeFor(option.next, budget));
    }
    if (nodes_[next].count == 0) continue;
    node.edges.push_back({option.choice, option.size, node.count, next});
    node.count = SaturatingAdd(node.count,
                               SaturatingMul(option.ways, nodes_[next].count));
  }
  if (node.count == kMaxInt64) {
    return InvalidArgument(
        "max_tensor_rank, max_mesh_rank: the count of layouts overflows 64 "
        "bits; cap these");
  }
  nodes_.push_back(std::move(node));
  return known_[state] = nodes_.size() - 1;
}

absl::StatusOr<Layout> LayoutSpace::At(int64_t index) const {
  const Mesh* mesh = given_mesh();
  TensorDescription tensor = query_.tensor;
  tensor.shape.clear();
  std::vector<AxisList> split(1);
  std::vector<int64_t>
      sizes;  // Of a generated mesh's axes, as they are chosen.
  std::vector<bool> taken(mesh ? mesh->rank() : 0);
  int64_t way = 0;
  int used = 0;
  for (int node = root_; node != 0;) {
    const Edge& edge = *std::prev(
        std::ranges::upper_bound(nodes_[node].edges, index, {}, &Edge::first));
    node = edge.node;
    way = (index - edge.first) / nodes_[node].count;
    index = (index - edge.first) % nodes_[node].count;
    if (edge.choice == Choice::kCloseDim) {
      tensor.shape.push_back(edge.size);
      split.emplace_back();
    } else if (edge.choice == Choice::kUseAxis && mesh) {
      int axis = 0;
      while (taken[axis] || mesh->size(axis) != edge.size || way-- > 0) ++axis;
      taken[axis] = true;
      split.back().push_back(axis);
    } else if (edge.choice == Choice::kUseAxis ||
               edge.choice == Choice::kSpareAxis) {
      if (edge.choice == Choice::kUseAxis) split.back().push_back(used++);
      sizes.push_back(edge.size);
    }
  }
  split.pop_back();
  MP_ASSIGN_OR_RETURN(TensorType type, TensorType::Create(tensor));
  if (mesh) return Layout::Create(*mesh, std::move(type), {std::move(split)});

  // The last choice gives each used axis a place; spare ones fill the rest in
  // order.
  AxisList open(sizes.size());
  std::iota(open.begin(), open.end(), 0);
  AxisList places;
  std::vector<Axis> axes(sizes.size());
  for (int i = 0; i < std::ssize(sizes); ++i) {
    const int64_t choices = i < used ? open.size() : 1;
    places.push_back(TakeAt(open, way % choices));
    way /= choices;
    axes[places[i]] = {absl::StrCat("a", places[i]), sizes[i]};
  }
  for (AxisList& of_dim : split) {
    for (int& axis : of_dim) axis = places[axis];
  }
  MP_ASSIGN_OR_RETURN(Mesh generated, Mesh::Create(std::move(axes)));
  return Layout::Create(std::move(generated), std::move(type),
                        {std::move(split)});
}

}  // namespace meshplan::algebra
