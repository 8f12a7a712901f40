#include "core/mesh/position_digits.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/mesh/mesh.h"

namespace meshplan {

bool Continues(const PositionDigit& major, const PositionDigit& minor) {
  return major.stride == minor.size * minor.stride;
}

void AppendDigit(PositionDigit digit, std::vector<PositionDigit>& digits) {
  if (digit.size == 1) return;
  if (!digits.empty() && Continues(digits.back(), digit)) {
    digits.back() = {digits.back().size * digit.size, digit.stride};
  } else {
    digits.push_back(digit);
  }
}

std::vector<PositionDigit> PositionDigits(const Mesh& mesh,
                                          std::span<const int> axes) {
  std::vector<PositionDigit> digits;
  for (int axis : axes)
    AppendDigit({mesh.size(axis), mesh.stride(axis)}, digits);
  return digits;
}

std::vector<PositionDigit> DigitsOfAxes(const Mesh& mesh) {
  std::vector<PositionDigit> digits;
  digits.reserve(mesh.rank());
  for (int axis = 0; axis < mesh.rank(); ++axis) {
    digits.push_back({mesh.size(axis), mesh.stride(axis)});
  }
  return digits;
}

bool FitOneMesh(std::span<const PositionDigit> digits) {
  std::set<int64_t> strides;
  for (const auto& [size, stride] : digits) {
    strides.insert({stride, stride * size});
  }
  return std::ranges::adjacent_find(strides, [](int64_t minor, int64_t major) {
           return major % minor != 0;
         }) == strides.end();
}

Mesh MeshFor(const Mesh& mesh, std::span<const PositionDigit> cuts,
             bool one_axis_a_cut) {
  std::set<int64_t, std::greater<>> strides;
  for (const auto& [size, stride] : cuts) {
    strides.insert({stride, stride * size});
  }
  // 2 x 3 has no part of size 3 in front, until the two are merged.
  std::vector<int> merges;
  for (int axis = 0; axis < mesh.rank(); ++axis) {
    const int64_t end = mesh.stride(axis);
    const auto crosses = [&](int64_t stride) {
      return stride % end != 0 && end % stride != 0;
    };
    const auto spans = [&](const PositionDigit& cut) {
      return cut.stride < end && end < cut.stride * cut.size;
    };
    if (std::ranges::any_of(strides, crosses) ||
        (one_axis_a_cut && std::ranges::any_of(cuts, spans))) {
      merges.push_back(axis);
    }
  }
  const Mesh merged = mesh.MergeWithNext(merges);
  std::vector<std::vector<int64_t>> factors(merged.rank());
  for (int axis = 0; axis < merged.rank(); ++axis) {
    int64_t top = merged.stride(axis) * merged.size(axis);
    for (int64_t stride : strides) {
      if (merged.stride(axis) < stride && stride < top) {
        factors[axis].push_back(std::exchange(top, stride) / stride);
      }
    }
    factors[axis].push_back(top / merged.stride(axis));
  }
  return merged.Split(factors);
}

AxisList AxesOf(const Mesh& mesh, std::span<const PositionDigit> digits) {
  AxisList axes;
  for (const auto& [size, stride] : digits) {
    for (int axis = 0; axis < mesh.rank(); ++axis) {
      if (mesh.size(axis) > 1 &&
          Range{stride, stride * size}.Contains(mesh.stride(axis))) {
        axes.push_back(axis);
      }
    }
  }
  return axes;
}

std::vector<AxisList> SubAxes(const Mesh& coarse, const Mesh& fine) {
  std::vector<AxisList> parts(coarse.rank());
  for (int axis = 0, next = 0; axis < coarse.rank(); ++axis) {
    if (coarse.size(axis) == 1 && next < fine.rank() && fine.size(next) == 1) {
      parts[axis].push_back(next++);
    }
    while (fine.SizeOf(parts[axis]) < coarse.size(axis))
      parts[axis].push_back(next++);
  }
  return parts;
}

}  // namespace meshplan
