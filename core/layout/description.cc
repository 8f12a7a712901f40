#include "core/layout/description.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/limits.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/layout/compiler_text.h"
#include "core/layout/layout.h"
#include "core/layout/placements.h"
#include "core/layout/sharding.h"
#include "core/layout/spec.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {
namespace {

Sharding ReadTensorMap(const TensorMap& map, std::span<const Axis> axes,
                       int rank, Violations& violations) {
  Sharding sharding = {std::vector<AxisList>(rank)};
  if (std::ssize(map) != rank) {
    violations.Add("RANK_MISMATCH", "tensor_map", "tensor_map has ", map.size(),
                   " values for ", rank,
                   " dims; give one per dim, -1 if it is not split");
  }
  const int64_t last = std::ssize(axes) - 1;
  const bool nested = std::ranges::any_of(
      map, [](const auto& values) { return values.size() != 1; });
  for (int dim = 0; dim < std::ssize(map); ++dim) {
    for (const int64_t value : map[dim]) {
      if (value < -1 || value > last) {
        violations.Add(
            "UNKNOWN_AXIS",
            Indexed(nested ? "tensor_map.nested" : "tensor_map.values", dim),
            "tensor_map value ", value, " is outside -1 to ", last,
            "; it counts the axes (", FormatAxes(axes), ") from the right");
      } else if (value >= 0 && dim < rank) {
        sharding.split[dim].push_back(last - value);
      }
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

void AddPartialAxes(std::span<const Axis> axes,
                    const LayoutDescription& description, Sharding& sharding,
                    Violations& violations) {
  const std::vector<std::string>& names = description.partial_axes;
  const std::vector<Reduction>& given = description.reductions;
  const bool counted = given.empty() || given.size() == names.size() ||
                       (given.size() == 1 && !names.empty());
  if (!counted) {
    violations.Add("BAD_REDUCTION", "reductions", given.size(),
                   " are given for ", names.size(),
                   " partial_axes; give one for each, or one for all");
  }
  for (const int axis : FindAxes(axes, names, "partial_axes", violations)) {
    const bool is_new = std::ranges::count(sharding.partial, axis) == 0;
    if (is_new) sharding.partial.push_back(axis);
    if (given.empty() || !counted) continue;
    const size_t index =
        std::ranges::find(names, axes[axis].name) - names.begin();
    const Reduction reduction = given[std::min(index, given.size() - 1)];
    if (!is_new && reduction != sharding.ReductionOf(axis)) {
      violations.Add("BAD_REDUCTION", "reductions", "axis ",
                     Quote(axes[axis].name), " has ", NameOf(reduction),
                     " here, but ", NameOf(sharding.ReductionOf(axis)),
                     " in the notation");
    }
    sharding.reductions[axis] = reduction;
  }
}

// Explicit sizes and XLA's list of devices are as long as an axis or the mesh.
int64_t CommasOutsideNumberLists(std::string_view text) {
  int64_t commas = 0;
  bool in_list = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(') {
      in_list = absl::EndsWithIgnoreCase(
          absl::StripTrailingAsciiWhitespace(text.substr(0, i)), "sizes");
    } else if (text[i] == ']' || text[i] == ')') {
      const std::string_view rest =
          absl::StripLeadingAsciiWhitespace(text.substr(i + 1));
      in_list = text[i] == ']' && !rest.empty() && absl::ascii_isdigit(rest[0]);
    } else if (text[i] == ',' && !in_list) {
      ++commas;
    }
  }
  return commas;
}

std::optional<CompilerText> CompilerTextOf(
    std::span<const Axis> axes, const LayoutDescription& description) {
  return description.spec ? RecognizeCompilerText(*description.spec, axes)
                          : std::nullopt;
}

// `compiled` is what XLA's or Shardy's text in the spec was read as.
Sharding ReadSharding(std::span<const Axis> axes,
                      const LayoutDescription& description,
                      std::optional<Sharding> compiled,
                      Violations& violations) {
  const TensorDescription& tensor = description.tensor;
  const int rank = tensor.shape.size();
  std::vector<std::string_view> given;
  Sharding sharding = {std::vector<AxisList>(rank)};
  if (description.spec) {
    given.emplace_back("spec");
    sharding = compiled ? *std::move(compiled)
                        : ReadSpec(*description.spec, axes, tensor, violations);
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
  AddPartialAxes(axes, description, sharding, violations);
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
  MP_RETURN_IF_ERROR(rank.Check("reductions", description.reductions.size()));
  MP_RETURN_IF_ERROR(
      limits.list_length.Check("parts", description.tensor.parts.size()));
  if (description.tensor_map) {
    MP_RETURN_IF_ERROR(
        rank.Check("tensor_map", description.tensor_map->size()));
    for (const auto& values : *description.tensor_map) {
      MP_RETURN_IF_ERROR(
          rank.Check("axes of a dim in tensor_map", values.size()));
    }
  }
  if (description.rules) {
    for (const Rule& rule : *description.rules) {
      MP_RETURN_IF_ERROR(rank.Check("axes of a rule", rule.axes.size()));
    }
  }
  for (const auto* text : {&description.spec, &description.placements}) {
    if (!*text) continue;
    MP_RETURN_IF_ERROR(limits.list_length.Check(
        "numbers in a spec", std::ranges::count(**text, ',')));
    // A valid text has at most three other commas for each dim or axis.
    MP_RETURN_IF_ERROR(rank.Check("entries of a spec or placements",
                                  CommasOutsideNumberLists(**text) / 4));
  }
  return absl::OkStatus();
}

std::optional<Layout> CheckLayout(const Mesh& mesh,
                                  const LayoutDescription& description,
                                  Violations& violations) {
  const size_t earlier = violations.size();
  std::optional<TensorType> tensor =
      TensorType::Check(description.tensor, violations);
  std::optional<ShardingOnMesh> compiled;
  if (const auto kind = CompilerTextOf(mesh.axes(), description)) {
    compiled = ReadCompilerText(*kind, description.spec.value(), mesh,
                                description.tensor.shape.size(), violations);
    if (!compiled) return std::nullopt;
  }
  const Mesh& used = compiled ? compiled->mesh : mesh;
  Sharding sharding = ReadSharding(
      used.axes(), description,
      compiled ? std::optional(compiled->sharding) : std::nullopt, violations);
  if (violations.size() > earlier) return std::nullopt;
  return Layout::Create(used, *std::move(tensor), std::move(sharding)).value();
}

void CheckLayoutOnFaultyMesh(std::span<const Axis> axes,
                             const LayoutDescription& description,
                             Violations& violations) {
  TensorType::Check(description.tensor, violations);
  // A compiler's text speaks of positions, which such a mesh does not have.
  if (CompilerTextOf(axes, description)) return;
  ReadSharding(axes, description, std::nullopt, violations);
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
