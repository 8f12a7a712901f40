#include "core/algebra/translate.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/layout/description.h"
#include "core/layout/dim_cut.h"
#include "core/layout/layout.h"
#include "core/layout/respell.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"
#include "core/tensor/dim_names.h"

namespace meshplan::algebra {
namespace {

// What a notation can say beyond even blocks.
struct Notation {
  std::string_view name;
  bool pads = false;  // It has the flat rule for uneven shards.
  bool has_sums = true;
};

absl::Status CheckBlocks(const Layout& layout, const Notation& notation) {
  for (int dim = 0; dim < layout.rank(); ++dim) {
    const auto refuse = [&](std::string_view how, std::string_view why) {
      return absl::FailedPreconditionError(
          absl::StrCat(DescribeDim(dim, layout.tensor().dim_names()),
                       " is cut ", how, ", which ", notation.name, " ", why));
    };
    if (!layout.IsPlain(dim)) {
      return refuse("in parts, strides or given sizes", "cannot express");
    }
    if (layout.Divides(dim)) continue;
    if (!notation.pads) return refuse("unevenly", "refuses");
    if (layout.uneven() != Uneven::kFlatCeil &&
        !UnevenRulesAgree(layout.mesh(), layout.split(dim),
                          layout.shape()[dim])) {
      return refuse("by the nested rule", "does not have");
    }
  }
  for (const int axis : layout.partial()) {
    const Reduction reduction = layout.sharding().ReductionOf(axis);
    if (layout.mesh().size(axis) == 1) continue;
    if (!notation.has_sums) {
      return absl::FailedPreconditionError(
          "a tensor map cannot mark axes as partial");
    }
    if (reduction != Reduction::kSum) {
      return absl::FailedPreconditionError(
          absl::StrCat("axis ", Quote(layout.mesh().name(axis)),
                       " is partial by ", NameOf(reduction), ", and ",
                       notation.name, " leaves only sums unreduced"));
    }
  }
  return absl::OkStatus();
}

// What `format` makes of the layout in its plainest spelling, if the notation
// can express that.
template <typename Format>
auto Translate(const Layout& layout, const Notation& notation, Format format)
    -> absl::StatusOr<decltype(format(layout))> {
  if (!layout.IsPlain()) {
    const Layout simple = Simplified(layout);
    MP_RETURN_IF_ERROR(CheckBlocks(simple, notation));
    return format(simple);
  }
  MP_RETURN_IF_ERROR(CheckBlocks(layout, notation));
  return format(layout);
}

// Axis names hold nothing that needs an escape.
std::string QuotedNames(const Mesh& mesh, const AxisList& axes,
                        std::string_view quote) {
  return absl::StrJoin(axes, ", ", [&](std::string* out, int axis) {
    absl::StrAppend(out, quote, mesh.name(axis), quote);
  });
}

std::string FormatJaxSpec(const Layout& layout) {
  std::vector<std::string> entries;
  for (const AxisList& axes : layout.sharding().split) {
    const std::string names = QuotedNames(layout.mesh(), axes, "'");
    entries.push_back(axes.empty()       ? "None"
                      : axes.size() == 1 ? names
                                         : "(" + names + ")");
  }
  if (!layout.partial().empty()) {
    entries.push_back("unreduced={" +
                      QuotedNames(layout.mesh(), layout.partial(), "'") + "}");
  }
  return absl::StrCat("P(", absl::StrJoin(entries, ", "), ")");
}

TensorMap FormatTensorMap(const Layout& layout) {
  const Mesh& mesh = layout.mesh();
  TensorMap map;
  for (const AxisList& axes : layout.sharding().split) {
    std::vector<int64_t>& values = map.emplace_back();
    for (const int axis : axes) {
      if (axes.size() == 1 || mesh.size(axis) > 1) {
        values.push_back(mesh.rank() - 1 - axis);
      }
    }
    if (values.empty()) values = {-1};
  }
  return map;
}

// "[4,2]T(1,0)": the positions that counting along `axes` goes through.
std::string FormatIota(const Mesh& mesh, const AxisList& axes) {
  const std::vector<PositionDigit> digits = PositionDigits(mesh, axes);
  std::vector<int64_t> shape(digits.size());
  std::vector<int64_t> transpose;
  for (const PositionDigit& digit : digits) {
    transpose.push_back(
        std::ranges::count_if(digits, [&](const PositionDigit& other) {
          return other.stride > digit.stride;
        }));
    shape[transpose.back()] = digit.size;
  }
  return absl::StrCat(
      "[", absl::StrJoin(shape, ","), "]",
      digits.size() > 1 ? absl::StrCat("T(", absl::StrJoin(transpose, ","), ")")
                        : "");
}

std::string FormatHloSharding(const Layout& layout) {
  const Mesh& mesh = layout.mesh();
  const AxisList replicated = layout.ReplicatedAxes();
  const bool has_replicas = mesh.SizeOf(replicated) > 1;
  const bool has_terms = mesh.SizeOf(layout.partial()) > 1;
  if (mesh.SizeOf(replicated) == mesh.device_count()) return "{replicated}";
  if (mesh.SizeOf(layout.partial()) == mesh.device_count())
    return "{unreduced}";
  std::vector<int64_t> tiles;
  AxisList order;
  const auto add = [&](const AxisList& axes) {
    tiles.push_back(mesh.SizeOf(axes));
    order.insert(order.end(), axes.begin(), axes.end());
  };
  std::ranges::for_each(layout.sharding().split, add);
  if (has_terms) add(layout.partial());
  if (has_replicas) add(replicated);
  const char* subgroups = has_replicas ? " last_tile_dim_replicate" : "";
  if (has_terms) {
    subgroups = has_replicas ? " last_tile_dims={unreduced, replicated}"
                             : " last_tile_dims={unreduced}";
  }
  return absl::StrCat("{devices=[", absl::StrJoin(tiles, ","),
                      "]<=", FormatIota(mesh, order), subgroups, "}");
}

std::string FormatSdySharding(const Layout& layout) {
  const auto append_axes = [&](std::string* out, const AxisList& axes) {
    absl::StrAppend(out, "{", QuotedNames(layout.mesh(), axes, "\""), "}");
  };
  std::string text = absl::StrCat(
      "#sdy.sharding<@mesh, [",
      absl::StrJoin(layout.sharding().split, ", ", append_axes), "]");
  if (!layout.partial().empty()) {
    text += ", unreduced=";
    append_axes(&text, layout.partial());
  }
  return text + ">";
}

}  // namespace

absl::StatusOr<std::string> ToJaxSpec(const Layout& layout) {
  return Translate(layout, {.name = "JAX"}, FormatJaxSpec);
}

absl::StatusOr<TensorMap> ToTensorMap(const Layout& layout) {
  return Translate(layout, {.name = "MindSpore", .has_sums = false},
                   FormatTensorMap);
}

absl::StatusOr<std::string> ToHloSharding(const Layout& layout) {
  return Translate(layout, {.name = "XLA", .pads = true}, FormatHloSharding);
}

absl::StatusOr<std::string> ToSdySharding(const Layout& layout) {
  return Translate(layout, {.name = "Shardy", .pads = true}, FormatSdySharding);
}

}  // namespace meshplan::algebra
