#ifndef MESHPLAN_CORE_LAYOUT_DIM_DIGITS_H_
#define MESHPLAN_CORE_LAYOUT_DIM_DIGITS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "core/layout/layout.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {

// One factor of the index along a dim.
struct DimDigit {
  int64_t size = 1;
  // The axis that picks its value. Without one, a device holds every value.
  std::optional<int> axis = {};
  int64_t stride = 0;  // Of that part of the axis, in positions.
};

// The dim's index, major to minor, without digits of size 1. There are none
// unless all shards are one pattern, shifted: 2 parts of 8 over tp=4 give a
// local 2, tp's 4 and a local 2.
std::optional<std::vector<DimDigit>> DigitsOfDim(const Layout& layout, int dim);

// The split factor that stands for cutting each part of `dim`, if the parts
// have one size.
std::optional<int64_t> SplitFactorOfParts(const TensorType& tensor, int dim);

// Axes cut each part of `dim` evenly if their product divides this.
int64_t MaxEvenPieces(const TensorType& tensor, int dim);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_DIM_DIGITS_H_
