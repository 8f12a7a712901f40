#ifndef MESHPLAN_CORE_LAYOUT_DESCRIPTION_H_
#define MESHPLAN_CORE_LAYOUT_DESCRIPTION_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/limits.h"
#include "core/base/violations.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {

// Splits the dim called `dim_name` over `axes`, as in Flax.
struct Rule {
  std::string dim_name;
  std::vector<std::string> axes;
};

// For each dim its axes, major to minor, counted from the right; -1 is none.
using TensorMap = std::vector<std::vector<int64_t>>;

// A layout as a caller gives it, apart from its mesh. It has at most one
// notation; without one the tensor is replicated.
//
//   MakeLayout(mesh, {.tensor = {{4096, 14336}, "bfloat16"}, .spec = "None,
//   tp"});
struct LayoutDescription {
  TensorDescription tensor;
  std::optional<std::string> spec = {};         // JAX, XLA, Shardy
  std::optional<std::string> placements = {};   // PyTorch
  std::optional<TensorMap> tensor_map = {};     // MindSpore
  std::optional<std::vector<Rule>> rules = {};  // Flax, T5X
  std::optional<Uneven> uneven = {};            // Default: the notation's.
  std::vector<std::string> partial_axes = {};
  // One for each of those, or one for all. Default: the notation's, or sums.
  std::vector<Reduction> reductions = {};
};

// RESOURCE_EXHAUSTED if a list or a text in `description` is past a limit.
absl::Status CheckLimits(const LayoutDescription& description,
                         const Limits& limits);

// Adds every fault to `violations`, and gives a layout if there is none. Its
// mesh is another only where XLA's or Shardy's text cuts through the axes.
std::optional<Layout> CheckLayout(const Mesh& mesh,
                                  const LayoutDescription& description,
                                  Violations& violations);

// Adds the faults that can be told although `axes` make no valid mesh.
void CheckLayoutOnFaultyMesh(std::span<const Axis> axes,
                             const LayoutDescription& description,
                             Violations& violations);

// Faults are INVALID_ARGUMENT, with `prefix` before their fields.
absl::StatusOr<Layout> MakeLayout(const Mesh& mesh,
                                  const LayoutDescription& description,
                                  std::string_view prefix = "");

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_DESCRIPTION_H_
