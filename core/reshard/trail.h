#ifndef MESHPLAN_CORE_RESHARD_TRAIL_H_
#define MESHPLAN_CORE_RESHARD_TRAIL_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {

// The search does not tell interchangeable axes apart. It moves tokens, each
// the index of a class of axes, and axes are put to them once a trail is found.

enum class Alphabet {
  // No permute. Axes that the source leaves unused are interchangeable, as are
  // those that it has partial, and those that only it splits over.
  kByRole,
  // At least one permute, which can put any axis anywhere. Only sizes matter.
  kBySize,
  // Any steps. For links, where each axis is different, and for proofs.
  kByAxis,
};

using Tokens = absl::InlinedVector<uint8_t, 24>;

struct AxisClasses {
  AxisClasses(const ReshardTask& task, Alphabet alphabet);

  // Axes of the right sizes; the very ones if each class is one axis.
  AxisList AxesOf(const Tokens& tokens) const;

  // Without the axes of size 1, and those that stay partial.
  std::vector<AxisList> members;
  std::vector<int64_t> sizes;  // Of each class's axes.
  std::vector<int> class_of;   // By axis.
};

struct TokenState {
  static TokenState Of(const Sharding& sharding, const AxisClasses& classes);
  static TokenState FromKey(const std::string& key, int rank);

  // Compact, for hashing.
  std::string Key() const;
  // The product of the axes that are still to be added up.
  int64_t PendingSize(const AxisClasses& classes) const;

  std::vector<Tokens> dims;
  Tokens pending;  // Per class, the axes that are still to be added up.
  Uneven uneven = Uneven::kReject;
  bool permuted = false;
};

// Steps with the state after each, from the source to the target.
using Trail = std::vector<std::pair<StepKind, TokenState>>;

Route RouteOf(const ReshardTask& task, const AxisClasses& classes,
              const Trail& trail);

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_TRAIL_H_
