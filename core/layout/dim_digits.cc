#include "core/layout/dim_digits.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {
namespace {

// Takes `count` from the front of the local digit at `index`, or all of it if
// it is smaller, and gives how much that is. It fails unless one divides the
// other.
std::optional<int64_t> TakeFront(std::vector<DimDigit>& digits, size_t index,
                                 int64_t count) {
  const int64_t size = digits[index].size;
  if (count % size == 0) return size;
  if (size % count != 0) return std::nullopt;
  digits[index].size = size / count;
  digits.insert(digits.begin() + index, DimDigit{count});
  return count;
}

// Passes `skipped` of the local digits, and gives the next ones to `axis`.
bool Assign(const Mesh& mesh, int axis, int64_t skipped,
            std::vector<DimDigit>& digits) {
  int64_t left = mesh.size(axis);
  for (size_t i = 0; left > 1; ++i) {
    if (digits[i].axis) continue;
    const bool skips = skipped > 1;
    int64_t& wanted = skips ? skipped : left;
    const std::optional<int64_t> taken = TakeFront(digits, i, wanted);
    if (!taken) return false;
    wanted /= *taken;
    if (!skips) digits[i] = {*taken, axis, mesh.stride(axis) * left};
  }
  return true;
}

}  // namespace

std::optional<std::vector<DimDigit>> DigitsOfDim(const Layout& layout,
                                                 int dim) {
  const int64_t size = layout.shape()[dim];
  if (size == 0 || !layout.Divides(dim)) return std::nullopt;
  std::vector<DimDigit> digits;
  if (size > 1) digits.push_back({size});
  for (const int axis : layout.split(dim)) {
    if (layout.mesh().size(axis) == 1) continue;
    const Cut* cut = layout.sharding().CutOf(axis);
    const std::optional<int64_t> skipped =
        cut ? cut->split_factor : SplitFactorOfParts(layout.tensor(), dim);
    if (!skipped || !Assign(layout.mesh(), axis, *skipped, digits)) {
      return std::nullopt;
    }
  }
  return digits;
}

std::optional<int64_t> SplitFactorOfParts(const TensorType& tensor, int dim) {
  const std::span<const DimPart> parts = tensor.PartsOf(dim);
  if (parts.empty()) return 1;
  const int64_t alike =
      std::ranges::count(parts, parts[0].size, &DimPart::size);
  return alike == std::ssize(parts) ? std::optional(alike) : std::nullopt;
}

int64_t MaxEvenPieces(const TensorType& tensor, int dim) {
  int64_t pieces = tensor.shape()[dim];
  for (const DimPart& part : tensor.PartsOf(dim)) {
    pieces = std::gcd(pieces, part.unit_count());
  }
  return pieces;
}

}  // namespace meshplan
