#ifndef MESHPLAN_CORE_SCATTER_SELECT_KERNEL_H_
#define MESHPLAN_CORE_SCATTER_SELECT_KERNEL_H_

#include <array>
#include <cstdint>
#include <span>

#include "core/base/arithmetic.h"
#include "core/scatter/element.h"
#include "core/scatter/problem.h"

namespace meshplan::scatter {

// No vector has more lanes.
inline constexpr int kMaxLanes = 16;

// A line is the windows that differ only along the innermost windowed dim.
// These lines are evenly spaced, and their windows have the same rows. Offsets
// count elements.
struct Lines {
  const void* operand;
  int64_t operand_size;  // What may be read from `operand`.
  int64_t origin;        // Of inner index 0, in the first window's first row.
  int64_t position;      // What to call `origin` in the output.
  int64_t count;
  int64_t step;
  std::span<const int32_t> rows;  // A window's rows, from its first; ascending.
  Range windows;                  // Of each line. None is all padding.
};

// Chooses an element in each window, on the best instruction set at hand.
// Vectors run across channels, or across several windows when channels are few.
struct Selector {
  Selector(ElementType type, Select select, const WindowDim& inner,
           int64_t channels);

  // Writes the chosen position for each window and channel.
  void Choose(const Lines& lines, int32_t* chosen) const {
    kernel(*this, lines, chosen);
  }

  Select select;
  WindowDim inner;
  int64_t channels;
  int64_t windows_per_vector = 1;
  // From a vector's first element to each lane's, and to that lane's channel 0.
  std::array<int32_t, kMaxLanes> lane_offsets = {};
  std::array<int32_t, kMaxLanes> lane_starts = {};
  void (*kernel)(const Selector&, const Lines&, int32_t*) = nullptr;
};

}  // namespace meshplan::scatter

#endif  // MESHPLAN_CORE_SCATTER_SELECT_KERNEL_H_
