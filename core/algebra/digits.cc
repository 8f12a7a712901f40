#include "core/algebra/digits.h"

#include <cstdint>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/layout/dim_cut.h"
#include "core/layout/dim_digits.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"

namespace meshplan::algebra {
namespace {

void AppendEven(const Digit& digit, std::vector<Digit>& digits) {
  if (digit.size == 1) return;
  if (!digits.empty() && digits.back().uneven == Uneven::kReject &&
      digits.back().cuts.size() == digit.cuts.size()) {
    Digit& last = digits.back();
    if (digit.cuts.empty() || Continues(last.cuts[0], digit.cuts[0])) {
      last.size *= digit.size;
      if (!digit.cuts.empty()) last.cuts = {{last.size, digit.cuts[0].stride}};
      return;
    }
  }
  digits.push_back(digit);
}

}  // namespace

bool HasDigits(const Layout& layout) {
  for (int dim = 0; dim < layout.rank(); ++dim) {
    if (!layout.IsPlain(dim) && !DigitsOfDim(layout, dim)) return false;
  }
  return true;
}

void AppendDigits(const Layout& layout, int dim, std::vector<Digit>& digits) {
  const std::vector<DimDigit> of_dim = DigitsOfDim(layout, dim).value();
  for (const auto& [size, axis, stride] : of_dim) {
    Digit digit = {.size = size, .dim = dim};
    if (axis) digit.cuts = {{size, stride}};
    AppendEven(digit, digits);
  }
}

std::vector<Digit> DigitsOf(const Layout& layout) {
  const Mesh& mesh = layout.mesh();
  std::vector<Digit> digits;
  for (int dim = 0; dim < layout.rank(); ++dim) {
    if (!layout.IsPlain(dim)) {
      AppendDigits(layout, dim, digits);
      continue;
    }
    std::span<const int> axes = layout.split(dim);
    int64_t rest = layout.shape()[dim];
    const bool nests = layout.uneven() != Uneven::kFlatCeil ||
                       UnevenRulesAgree(mesh, axes, rest);
    for (; nests && !axes.empty() && rest % mesh.size(axes[0]) == 0;
         axes = axes.subspan(1)) {
      const int64_t size = mesh.size(axes[0]);
      AppendEven(
          {.size = size, .cuts = {{size, mesh.stride(axes[0])}}, .dim = dim},
          digits);
      rest /= size;
    }
    if (axes.empty()) {
      AppendEven({.size = rest, .dim = dim}, digits);
    } else if (!nests || UnevenRulesAgree(mesh, axes, rest)) {
      digits.push_back(
          {rest, PositionDigits(mesh, axes), Uneven::kFlatCeil, dim});
    } else {
      // Nested cuts depend on where one axis ends and the next begins.
      digits.push_back({rest, {}, Uneven::kNestedCeil, dim});
      for (int axis : axes) {
        if (mesh.size(axis) > 1) {
          digits.back().cuts.push_back({mesh.size(axis), mesh.stride(axis)});
        }
      }
    }
  }
  return digits;
}

std::vector<std::pair<Range, Range>> MatchDims(const Shape& a, const Shape& b) {
  std::vector<std::pair<Range, Range>> matches;
  for (int64_t i = 0, j = 0; i < std::ssize(a) || j < std::ssize(b);) {
    auto& [in_a, in_b] = matches.emplace_back(Range{i, i}, Range{j, j});
    const bool unit_a = i < std::ssize(a) && a[i] == 1;
    const bool unit_b = j < std::ssize(b) && b[j] == 1;
    if (unit_a || unit_b) {
      i += unit_a;
      j += unit_b;
    } else {
      for (int64_t of_a = a[i++], of_b = b[j++]; of_a != of_b;) {
        if (of_a < of_b) {
          of_a *= a[i++];
        } else {
          of_b *= b[j++];
        }
      }
    }
    in_a.end = i;
    in_b.end = j;
  }
  return matches;
}

}  // namespace meshplan::algebra
