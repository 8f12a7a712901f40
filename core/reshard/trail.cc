#include "core/reshard/trail.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {
namespace {

constexpr char kEndOfDim = 127;

bool Has(const AxisList& axes, int axis) {
  return std::ranges::count(axes, axis) > 0;
}

bool Splits(const Sharding& sharding, int axis) {
  return std::ranges::any_of(
      sharding.split, [axis](const AxisList& axes) { return Has(axes, axis); });
}

// The sharding after one step, with the first fitting axes for its new tokens.
Sharding Follow(const ReshardTask& task, const AxisClasses& classes,
                const Sharding& before, StepKind kind,
                const TokenState& state) {
  Sharding after = before;
  after.uneven = state.uneven;
  if (kind == StepKind::kAllReduce) {
    std::erase_if(after.partial, [&](int axis) {
      return classes.class_of[axis] >= 0 &&
             state.pending[classes.class_of[axis]] == 0;
    });
  }
  AxisList hand;
  for (size_t dim = 0; dim < state.dims.size(); ++dim) {
    AxisList& axes = after.split[dim];
    const size_t kept = kind == StepKind::kPermute
                            ? 0
                            : std::min(axes.size(), state.dims[dim].size());
    hand.insert(hand.end(), axes.begin() + kept, axes.end());
    axes.resize(kept);
  }
  if (kind == StepKind::kReduceScatter) hand = before.partial;
  for (int axis = 0; axis < task.mesh.rank() &&
                     (kind == StepKind::kSlice || kind == StepKind::kPermute);
       ++axis) {
    if (!Splits(before, axis) && !Has(before.partial, axis)) {
      hand.push_back(axis);
    }
  }
  for (size_t dim = 0; dim < state.dims.size(); ++dim) {
    for (AxisList& axes = after.split[dim];
         axes.size() < state.dims[dim].size();) {
      const auto axis =
          std::ranges::find(hand, state.dims[dim][axes.size()],
                            [&](int axis) { return classes.class_of[axis]; });
      axes.push_back(*axis);
      std::erase(after.partial, *axis);
      hand.erase(axis);
    }
  }
  return after;
}

// Exchanges axes within their classes, so that `last` becomes the target.
std::vector<int> Renaming(const ReshardTask& task, const Sharding& last) {
  std::vector<int> names(task.mesh.rank());
  std::iota(names.begin(), names.end(), 0);
  for (size_t dim = 0; dim < last.split.size(); ++dim) {
    for (size_t i = 0; i < last.split[dim].size(); ++i) {
      std::swap(names[last.split[dim][i]],
                *std::ranges::find(names, task.target.split[dim][i]));
    }
  }
  return names;
}

}  // namespace

AxisClasses::AxisClasses(const ReshardTask& task, Alphabet alphabet)
    : class_of(task.mesh.rank(), -1) {
  enum Role { kAny = -1, kUnused = -2, kPartial = -3, kDropped = -4 };
  std::map<std::pair<int64_t, int>, int> known;
  for (int axis = 0; axis < task.mesh.rank(); ++axis) {
    if (task.mesh.size(axis) == 1 || Has(task.target.partial, axis)) continue;
    int role = axis;
    if (alphabet == Alphabet::kBySize) {
      role = kAny;
    } else if (alphabet == Alphabet::kByRole &&
               !(Splits(task.source, axis) && Splits(task.target, axis))) {
      role = Splits(task.source, axis)        ? kDropped
             : Has(task.source.partial, axis) ? kPartial
                                              : kUnused;
    }
    const auto [entry, is_new] =
        known.try_emplace({task.mesh.size(axis), role}, members.size());
    if (is_new) {
      members.emplace_back();
      sizes.push_back(task.mesh.size(axis));
    }
    members[class_of[axis] = entry->second].push_back(axis);
  }
}

TokenState TokenState::Of(const Sharding& sharding,
                          const AxisClasses& classes) {
  TokenState state = {{}, Tokens(classes.members.size()), sharding.uneven};
  for (const AxisList& axes : sharding.split) {
    Tokens& tokens = state.dims.emplace_back();
    for (int axis : axes) tokens.push_back(classes.class_of[axis]);
  }
  for (int axis : sharding.partial) {
    if (classes.class_of[axis] >= 0) ++state.pending[classes.class_of[axis]];
  }
  return state;
}

AxisList AxisClasses::AxesOf(const Tokens& tokens) const {
  AxisList axes;
  for (int token : tokens) axes.push_back(members[token][0]);
  return axes;
}

std::string TokenState::Key() const {
  std::string key = {
      static_cast<char>(static_cast<int>(uneven) * 2 + permuted)};
  for (const Tokens& tokens : dims) {
    key.append(tokens.begin(), tokens.end()).push_back(kEndOfDim);
  }
  return key.append(pending.begin(), pending.end());
}

TokenState TokenState::FromKey(const std::string& key, int rank) {
  TokenState state = {std::vector<Tokens>(rank),
                      {},
                      static_cast<Uneven>(key[0] / 2),
                      key[0] % 2 == 1};
  auto next = key.begin() + 1;
  for (Tokens& tokens : state.dims) {
    for (; *next != kEndOfDim; ++next) tokens.push_back(*next);
    ++next;
  }
  state.pending.assign(next, key.end());
  return state;
}

int64_t TokenState::PendingSize(const AxisClasses& classes) const {
  int64_t size = 1;
  for (size_t token = 0; token < pending.size(); ++token) {
    for (int i = 0; i < pending[token]; ++i) size *= classes.sizes[token];
  }
  return size;
}

Route RouteOf(const ReshardTask& task, const AxisClasses& classes,
              const Trail& trail) {
  Route route;
  size_t free_from = 0;
  for (const auto& [kind, state] : trail) {
    if (kind == StepKind::kPermute) free_from = route.size();
    route.push_back(
        {kind,
         Follow(task, classes, route.empty() ? task.source : route.back().after,
                kind, state)});
  }
  if (route.empty()) return route;
  // From the start, or else from the last permute on, the choice of axes was
  // free.
  const std::vector<int> names = Renaming(task, route.back().after);
  for (size_t i = free_from; i < route.size(); ++i) {
    Sharding& after = route[i].after;
    for (AxisList& axes : after.split) {
      for (int& axis : axes) axis = names[axis];
    }
    for (int& axis : after.partial) axis = names[axis];
    std::ranges::sort(after.partial);
  }
  return route;
}

}  // namespace meshplan::reshard
