#include "core/layout/placements.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/arithmetic.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/layout/dim_cut.h"
#include "core/layout/dim_digits.h"
#include "core/layout/layout.h"
#include "core/layout/scanner.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/dim_names.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {
namespace {

struct Placement {
  enum Kind { kReplicate, kShard, kPartial } kind = kReplicate;
  std::string_view argument;  // The dim, or the reduction.
  int64_t split_factor = 1;
};

absl::StatusOr<Placement> ParsePlacement(Scanner& scanner) {
  const Scanner start = scanner;
  const std::string name = Unqualified(scanner.Word());
  std::string_view first;
  std::string_view factor;
  if (scanner.Consume('(')) {
    MP_RETURN_IF_ERROR(scanner.List(')', [&]() -> absl::Status {
      const std::string keyword =
          absl::AsciiStrToLower(scanner.WordBefore('='));
      const bool is_first = keyword == "dim" || keyword == "reduce_op" ||
                            (keyword.empty() && first.empty());
      if (!is_first && !keyword.empty() && keyword != "sf" &&
          keyword != "split_factor") {
        return InvalidArgument("unknown keyword ", Quote(keyword));
      }
      std::string_view& value = is_first ? first : factor;
      if (!value.empty()) return scanner.Expected("')'");
      value = scanner.Word();
      return value.empty() ? scanner.Expected("a number or a name")
                           : absl::OkStatus();
    }));
  }
  Placement placement = {Placement::kShard, first};
  if (name == "_stridedshard" || name == "stridedshard" || name == "_s") {
    if (!first.empty() && absl::SimpleAtoi(factor, &placement.split_factor)) {
      return placement;
    }
  } else if (factor.empty()) {
    if ((name == "shard" || name == "s") && !first.empty()) return placement;
    if ((name == "replicate" || name == "r") && first.empty()) {
      return Placement{};
    }
    if (name == "partial" || name == "p") {
      return Placement{Placement::kPartial, first};
    }
  }
  return start.Expected(
      "Shard(dim), Replicate(), Partial() or _StridedShard(dim, split_factor)");
}

absl::StatusOr<std::vector<Placement>> Parse(std::string_view text) {
  Scanner scanner(text);
  std::vector<Placement> placements;
  MP_RETURN_IF_ERROR(scanner.List(scanner.Open(), [&]() -> absl::Status {
    MP_ASSIGN_OR_RETURN(placements.emplace_back(), ParsePlacement(scanner));
    return absl::OkStatus();
  }));
  if (!scanner.AtEnd()) return scanner.Expected("the end");
  return placements;
}

// PyTorch cuts strided shards out of the unsplit dim. That equals nested cuts
// in the stated order only while the pieces before the last cut are equal.
bool StridedCutsNest(std::span<const Axis> axes, AxisList order, int64_t size) {
  std::erase_if(order, [&](int axis) { return axes[axis].size <= 1; });
  if (std::ranges::is_sorted(order)) return true;
  order.pop_back();
  for (int axis : order) {
    if (size % axes[axis].size != 0) return false;
    size /= axes[axis].size;
  }
  return true;
}

// Puts `axis` behind the axes of `order` whose product is `split_factor`.
bool InsertBehind(std::span<const Axis> axes, int axis, int64_t split_factor,
                  AxisList& order) {
  int64_t product = 1;
  auto place = order.begin();
  while (product < split_factor && place != order.end()) {
    product = SaturatingMul(product, std::max<int64_t>(axes[*place++].size, 1));
  }
  order.insert(place, axis);
  return product == split_factor;
}

// By axis, in mesh order.
using SplitFactors = std::map<int, int64_t>;

// PyTorch cuts in mesh order. Where the factors only put the axes of a dim in
// another order, as FSDP over TP does, the dim gets that order instead.
void CutAsPyTorch(std::span<const Axis> axes, const TensorDescription& tensor,
                  int dim, const SplitFactors& factors, Sharding& sharding) {
  AxisList& order = sharding.split[dim];
  bool reorders = true;
  for (const auto& [axis, factor] : std::views::reverse(factors)) {
    reorders &= InsertBehind(axes, axis, factor, order);
  }
  reorders = reorders && StridedCutsNest(axes, order, tensor.shape[dim]);
  if (!reorders) std::ranges::sort(order);
  const bool has_parts =
      std::ranges::count(tensor.parts, dim, &DimPart::dim) > 0;
  for (const auto& [axis, factor] : factors) {
    if (has_parts || (!reorders && factor != 1)) {
      sharding.cuts[axis].split_factor = reorders ? 1 : factor;
    }
  }
}

absl::StatusOr<SplitFactors> FactorsOfPlainDim(const Layout& layout, int dim) {
  const Mesh& mesh = layout.mesh();
  const AxisList& order = layout.split(dim);
  const int64_t size = layout.shape()[dim];
  if (layout.uneven() == Uneven::kFlatCeil &&
      !UnevenRulesAgree(mesh, order, size)) {
    return absl::FailedPreconditionError(
        "is cut by the flat rule, and PyTorch's nested rule would cut it "
        "elsewhere");
  }
  if (!StridedCutsNest(mesh.axes(), order, size)) {
    return absl::FailedPreconditionError(
        "needs a strided shard, which PyTorch cuts in another way where it is "
        "uneven before its last cut");
  }
  SplitFactors factors;
  for (size_t i = 0; i < order.size(); ++i) {
    int64_t& factor = factors[order[i]] = 1;
    for (size_t j = 0; j < i && mesh.size(order[i]) > 1; ++j) {
      if (order[j] > order[i]) factor *= mesh.size(order[j]);
    }
  }
  return factors;
}

// An axis's factor is the product of the digits before its own that earlier
// axes have left.
absl::StatusOr<SplitFactors> FactorsOfDigits(const Layout& layout, int dim,
                                             std::vector<DimDigit> digits) {
  SplitFactors factors;
  for (const int axis : layout.split(dim)) factors[axis] = 1;
  for (auto& [axis, factor] : factors) {
    const auto is_own = [own = axis](const DimDigit& digit) {
      return digit.axis == own;
    };
    const auto first = std::ranges::find_if(digits, is_own);
    if (first == digits.end()) continue;
    const auto end = std::find_if_not(first, digits.end(), is_own);
    if (std::any_of(end, digits.end(), is_own)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "is cut by ", Quote(layout.mesh().name(axis)),
          " across the pieces of a later mesh axis, which no split_factor "
          "expresses"));
    }
    for (auto digit = digits.begin(); digit != first; ++digit) {
      factor *= digit->size;
    }
    digits.erase(first, end);
  }
  return factors;
}

bool AreChunks(const std::vector<int64_t>& bounds) {
  const int64_t chunk = CeilDiv(bounds.back(), std::ssize(bounds) - 1);
  for (int64_t i = 0; i < std::ssize(bounds); ++i) {
    if (bounds[i] != std::min(SaturatingMul(i, chunk), bounds.back())) {
      return false;
    }
  }
  return true;
}

// For a dim whose cuts PyTorch has to make one by one, as they are written.
absl::StatusOr<SplitFactors> FactorsOfCuts(const Layout& layout, int dim) {
  const std::span<const DimPart> parts = layout.tensor().PartsOf(dim);
  const auto refuse = absl::FailedPreconditionError;
  AxisList order = layout.split(dim);
  std::erase_if(order, [&](int axis) { return layout.mesh().size(axis) == 1; });
  SplitFactors factors;
  for (const int axis : layout.split(dim)) factors[axis] = 1;
  int64_t pieces = 1;  // Of the neighbouring axes that follow the uneven rule.
  for (const int axis : order) {
    if (const Cut* cut = layout.sharding().CutOf(axis)) {
      if (!cut->bounds.empty() && !AreChunks(cut->bounds)) {
        return refuse(
            "has explicit sizes, which a ShardedTensor can have but no "
            "DTensor");
      }
      factors[axis] = cut->split_factor;
      pieces = 1;
      continue;
    }
    if (pieces > 1 && layout.uneven() == Uneven::kFlatCeil &&
        !layout.Divides(dim)) {
      return refuse("is cut by the flat rule, and PyTorch's is the nested one");
    }
    pieces *= layout.mesh().size(axis);
    const std::optional<int64_t> count =
        SplitFactorOfParts(layout.tensor(), dim);
    if (!count) {
      return refuse(
          "has parts of unequal size, and a strided shard has equal ones");
    }
    if (std::ranges::any_of(parts, [pieces](const DimPart& part) {
          return part.unit > 1 && part.unit_count() % pieces != 0;
        })) {
      return refuse(
          "is cut unevenly in whole units, and PyTorch would cut through them");
    }
    factors[axis] = *count;
  }
  if (!std::ranges::is_sorted(order)) {
    return refuse(
        "is cut against the order of the mesh, into pieces that no "
        "split_factor expresses");
  }
  return factors;
}

absl::StatusOr<SplitFactors> FactorsOf(const Layout& layout, int dim) {
  if (layout.IsPlain(dim)) return FactorsOfPlainDim(layout, dim);
  absl::StatusOr<SplitFactors> factors = FactorsOfCuts(layout, dim);
  if (factors.ok()) return factors;
  const std::optional<std::vector<DimDigit>> digits = DigitsOfDim(layout, dim);
  return digits ? FactorsOfDigits(layout, dim, *digits) : factors;
}

}  // namespace

Sharding ReadPlacements(std::string_view text, std::span<const Axis> axes,
                        const TensorDescription& tensor,
                        Violations& violations) {
  const int rank = tensor.shape.size();
  Sharding sharding = {std::vector<AxisList>(rank), {}, Uneven::kNestedCeil};
  const absl::StatusOr<std::vector<Placement>> placements = Parse(text);
  if (!placements.ok()) {
    violations.Add("SYNTAX", "placements", "cannot read the placements: ",
                   placements.status().message());
    return sharding;
  }
  if (placements->size() != axes.size()) {
    violations.Add("RANK_MISMATCH", "placements", placements->size(),
                   " placements are given for ", axes.size(), " mesh axes (",
                   FormatAxes(axes), "); give one per axis");
  }
  std::vector<SplitFactors> factors(rank);
  for (int axis = std::min(placements->size(), axes.size()); axis-- > 0;) {
    const auto& [kind, argument, split_factor] = (*placements)[axis];
    const std::string field = Indexed("placements", axis);
    if (kind == Placement::kPartial) {
      sharding.partial.push_back(axis);
      if (argument.empty()) continue;
      if (const auto reduction = FindReduction(Unqualified(argument))) {
        sharding.reductions[axis] = *reduction;
      } else {
        violations.Add("UNSUPPORTED_PARTIAL", field, "Partial(",
                       Quote(argument),
                       ") is none of sum, avg, max, min and product");
      }
    } else if (kind == Placement::kShard) {
      const std::optional<int> dim =
          FindDim(argument, rank, tensor.dim_names, field, violations);
      if (split_factor < 1) {
        violations.Add("BAD_SPLIT_FACTOR", field, "split_factor ", split_factor,
                       " must be at least 1");
      } else if (dim) {
        factors[*dim][axis] = split_factor;
      }
    }
  }
  for (int dim = 0; dim < rank; ++dim) {
    CutAsPyTorch(axes, tensor, dim, factors[dim], sharding);
  }
  return sharding;
}

absl::StatusOr<std::string> FormatPlacements(const Layout& layout) {
  std::vector<std::string> placements(layout.mesh().rank(), "Replicate()");
  for (const int axis : layout.partial()) {
    const Reduction reduction = layout.sharding().ReductionOf(axis);
    placements[axis] = reduction == Reduction::kSum
                           ? "Partial()"
                           : absl::StrCat("Partial('", NameOf(reduction), "')");
  }
  for (int dim = 0; dim < layout.rank(); ++dim) {
    const absl::StatusOr<SplitFactors> factors = FactorsOf(layout, dim);
    if (!factors.ok()) {
      return absl::FailedPreconditionError(absl::StrCat(
          DescribeDim(dim, layout.tensor().dim_names()), " of size ",
          layout.shape()[dim], " ", factors.status().message()));
    }
    for (const auto& [axis, factor] : *factors) {
      placements[axis] = factor == 1
                             ? absl::StrCat("Shard(", dim, ")")
                             : absl::StrCat("_StridedShard(", dim,
                                            ", split_factor=", factor, ")");
    }
  }
  return absl::StrJoin(placements, ", ");
}

}  // namespace meshplan
