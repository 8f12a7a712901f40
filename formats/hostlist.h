#ifndef MESHPLAN_FORMATS_HOSTLIST_H_
#define MESHPLAN_FORMATS_HOSTLIST_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/limits.h"

namespace meshplan {

inline constexpr Limit kHostlistNames = {"fixed", int64_t{1} << 18, ""};

// Expands Slurm's notation, and keeps its order and its duplicates. A number is
// as wide as the low end of its range: "tux[0-1,012]" is tux0, tux1, tux012.
// Items are parted by commas or white space.
absl::StatusOr<std::vector<std::string>> ExpandHostlist(std::string_view text);

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_HOSTLIST_H_
