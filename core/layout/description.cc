#include "core/layout/description.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/layout/placements.h"
#include "core/layout/spec.h"

namespace meshplan {
namespace {

Sharding ReadTensorMap(std::span<const int64_t> map, std::span<const Axis> axes,
                       int rank, Violations& violations) {
  Sharding sharding = {std::vector<AxisList>(rank)};
  if (std::ssize(map) != rank) {
    violations.Add("RANK_MISMATCH", "tensor_map", "tensor_map has ", map.size(),
                   " values for ", rank,
                   " dims; give one per dim, -1 if it is not split");
  }
  const int64_t last = std::ssize(axes) - 1;
  for (int dim = 0; dim < std::ssize(map); ++dim) {
    if (map[dim] < -1 || map[dim] > last) {
      violations.Add("UNKNOWN_AXIS", Indexed("tensor_map.values", dim),
                     "tensor_map value ", map[dim], " is outside -1 to ", last,
                     "; it counts the axes (", FormatAxes(axes),
                     ") from the right");
    } else if (map[dim] >= 0 && dim < rank) {
      sharding.split[dim].push_back(last - map[dim]);
    }
  }
  return sharding;
}

Sharding ApplyRules(std::span<const Rule> rules, std::span<const Axis> axes,
                    const TensorDescription& tensor, Violations& violations) {
  const size_t rank = tensor.shape.size();
  Sharding sharding = {std::vector<AxisList>(rank)};
  if (tensor.dim_names.empty() && rank > 0) {
    violations.Add("RANK_MISMATCH", "dim_names",
                   "rules need dim_names; give one per dim, '*' for no name");
  }
  // As in Flax, a rule without axes settles its dim too.
  std::vector<bool> settled(rank);
  std::vector<std::string> taken;
  for (size_t i = 0; i < rules.size(); ++i) {
    const Rule& rule = rules[i];
    const size_t dim = std::ranges::find(tensor.dim_names, rule.dim_name) -
                       tensor.dim_names.begin();
    if (rule.dim_name == "*" ||
        dim >= std::min(rank, tensor.dim_names.size()) || settled[dim] ||
        std::ranges::find_first_of(rule.axes, taken) != rule.axes.end()) {
      continue;
    }
    settled[dim] = true;
    taken.insert(taken.end(), rule.axes.begin(), rule.axes.end());
    sharding.split[dim] =
        FindAxes(axes, rule.axes, Indexed("rules.values", i), violations);
  }
  return sharding;
}

Sharding ReadSharding(std::span<const Axis> axes,
                      const LayoutDescription& description,
                      Violations& violations) {
  const TensorDescription& tensor = description.tensor;
  const int rank = tensor.shape.size();
  std::vector<std::string_view> given;
  Sharding sharding = {std::vector<AxisList>(rank)};
  if (description.spec) {
    given.emplace_back("spec");
    sharding = ReadSpec(*description.spec, axes, tensor, violations);
  }
  if (description.placements) {
    given.emplace_back("placements");
    sharding =
        ReadPlacements(*description.placements, axes, tensor, violations);
  }
  if (description.tensor_map) {
    given.emplace_back("tensor_map");
    sharding = ReadTensorMap(*description.tensor_map, axes, rank, violations);
  }
  if (description.rules) {
    given.emplace_back("rules");
    sharding = ApplyRules(*description.rules, axes, tensor, violations);
  }
  if (given.size() > 1) {
    violations.Add("SEVERAL_NOTATIONS", given.back(), "the layout has ",
                   absl::StrJoin(given, " and "), "; give only one");
  }
  for (int axis :
       FindAxes(axes, description.partial_axes, "partial_axes", violations)) {
    if (std::ranges::count(sharding.partial, axis) == 0) {
      sharding.partial.push_back(axis);
    }
  }
  sharding.uneven = description.uneven.value_or(sharding.uneven);
  CheckSharding(axes, tensor, sharding, given.empty() ? "" : given.back(),
                violations);
  return sharding;
}

}  // namespace

absl::Status CheckLimits(const LayoutDescription& description,
                         const Limits& limits) {
  const Limit& rank = limits.rank;
  MP_RETURN_IF_ERROR(rank.Check("shape", description.tensor.shape.size()));
  MP_RETURN_IF_ERROR(
      rank.Check("dim_names", description.tensor.dim_names.size()));
  MP_RETURN_IF_ERROR(
      rank.Check("partial_axes", description.partial_axes.size()));
  if (description.tensor_map) {
    MP_RETURN_IF_ERROR(
        rank.Check("tensor_map", description.tensor_map->size()));
  }
  if (description.rules) {
    for (const Rule& rule : *description.rules) {
      MP_RETURN_IF_ERROR(rank.Check("axes of a rule", rule.axes.size()));
    }
  }
  // A valid text has at most three commas for each dim or axis.
  for (const auto* text : {&description.spec, &description.placements}) {
    if (*text) {
      MP_RETURN_IF_ERROR(rank.Check("entries of a spec or placements",
                                    std::ranges::count(**text, ',') / 4));
    }
  }
  return absl::OkStatus();
}

std::optional<Layout> CheckLayout(const Mesh& mesh,
                                  const LayoutDescription& description,
                                  Violations& violations) {
  const size_t earlier = violations.size();
  std::optional<TensorType> tensor =
      TensorType::Check(description.tensor, violations);
  Sharding sharding = ReadSharding(mesh.axes(), description, violations);
  if (violations.size() > earlier) return std::nullopt;
  return Layout::Create(mesh, *std::move(tensor), std::move(sharding)).value();
}

void CheckLayoutOnFaultyMesh(std::span<const Axis> axes,
                             const LayoutDescription& description,
                             Violations& violations) {
  TensorType::Check(description.tensor, violations);
  ReadSharding(axes, description, violations);
}

absl::StatusOr<Layout> MakeLayout(const Mesh& mesh,
                                  const LayoutDescription& description,
                                  std::string_view prefix) {
  Violations violations;
  std::optional<Layout> layout = CheckLayout(mesh, description, violations);
  if (!layout) return violations.ToStatus(prefix);
  return *std::move(layout);
}

}  // namespace meshplan
