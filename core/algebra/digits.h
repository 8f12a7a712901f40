#ifndef MESHPLAN_CORE_ALGEBRA_DIGITS_H_
#define MESHPLAN_CORE_ALGEBRA_DIGITS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/position_digits.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {

// One factor of an element's flat index. A device holds every value of a local
// digit, and of any other those that its position picks.
struct Digit {
  int64_t size;
  // Empty if it is local; one of the same size if it is cut evenly.
  std::vector<PositionDigit> cuts = {};
  Uneven uneven = Uneven::kReject;  // kReject unless it is cut unevenly.
  int dim = 0;                      // Where it begins; not compared.

  bool operator==(const Digit& other) const {
    return size == other.size && cuts == other.cuts && uneven == other.uneven;
  }
};

// Whether each dim is plain, or has the digits of DigitsOfDim.
bool HasDigits(const Layout& layout);

// Appends the digits of a dim that has those of DigitsOfDim, merged likewise.
void AppendDigits(const Layout& layout, int dim, std::vector<Digit>& digits);

// The flat index of a tensor that is not empty, major to minor, in as few
// digits as possible. Equal digits mean equal placement; for even layouts the
// reverse holds too, whatever their shapes and meshes. It needs HasDigits.
std::vector<Digit> DigitsOf(const Layout& layout);

// For two shapes of as many elements, and not none: the shortest ranges of dims
// that hold the same factor of the flat index in both. A dim of size 1 between
// them has a range to itself.
std::vector<std::pair<Range, Range>> MatchDims(const Shape& a, const Shape& b);

}  // namespace meshplan::algebra

#endif  // MESHPLAN_CORE_ALGEBRA_DIGITS_H_
