#ifndef MESHPLAN_CORE_LAYOUT_POSITION_SHARDING_H_
#define MESHPLAN_CORE_LAYOUT_POSITION_SHARDING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "core/layout/scanner.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"

namespace meshplan {

// What XLA's and Shardy's text both say: which digits of a device's position do
// what.
struct PositionSharding {
  Mesh mesh;
  std::vector<std::vector<PositionDigit>> split;
  std::vector<PositionDigit> unreduced = {};
};

// Their errors are INVALID_ARGUMENT for text that cannot be read, UNIMPLEMENTED
// for a sharding that is no layout, and FAILED_PRECONDITION for one that does
// not suit the mesh.
absl::StatusOr<PositionSharding> ParseHloSharding(Scanner& scanner,
                                                  const Mesh& mesh, int rank);
absl::StatusOr<PositionSharding> ParseSdySharding(Scanner& scanner,
                                                  const Mesh& mesh);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_POSITION_SHARDING_H_
