#include "core/tensor/dim_names.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"

namespace meshplan {
namespace {

// "'H' (index 2 of ['N', 'C', 'H', 'W'])"
std::string Locate(std::span<const std::string> names, int64_t index) {
  return absl::StrCat(Quote(names[index]), " (index ", index, " of ",
                      FormatNames(names), ")");
}

int64_t IndexOf(std::span<const std::string> names, std::string_view name) {
  return std::ranges::find(names, name) - names.begin();
}

// A name that meets a wildcard must not stand elsewhere in the other list.
absl::Status CheckAligned(std::span<const std::string> names, int64_t index,
                          std::span<const std::string> others) {
  const int64_t other = IndexOf(others, names[index]);
  if (other == std::ssize(others)) return absl::OkStatus();
  return InvalidArgument(
      "left, right: ", Locate(names, index), " and ", Locate(others, other),
      " are misaligned; a name must be equally far from the right in both");
}

}  // namespace

void CheckDimNames(std::span<const std::string> names, std::string_view field,
                   Violations& violations) {
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    const std::string& name = names[i];
    if (name == kWildcard) continue;
    // Shard(0) could not tell a name that is a number from an index.
    const bool numeric =
        name.find_first_not_of("-0123456789") == std::string::npos;
    if (numeric || name.size() > kMaxNameBytes || name == "None" ||
        !std::ranges::all_of(name, IsNameCharacter)) {
      violations.Add("BAD_DIM_NAME", Indexed(field, i), Locate(names, i),
                     " cannot name a dim; use up to ", kMaxNameBytes,
                     " letters, digits, '_', '-' and "
                     "'.', not a number, or '*' for no name");
    } else if (const int64_t first = IndexOf(names, name); first < i) {
      violations.Add("DUPLICATE_DIM_NAME", Indexed(field, i), Locate(names, i),
                     " repeats ", Locate(names, first));
    }
  }
}

std::optional<int> FindDim(std::string_view reference, int rank,
                           std::span<const std::string> names,
                           std::string_view field, Violations& violations) {
  if (int64_t index; absl::SimpleAtoi(reference, &index)) {
    if (-rank <= index && index < rank) return index < 0 ? index + rank : index;
    violations.Add("UNKNOWN_DIM", field, "there is no dim ", index,
                   " in a tensor of rank ", rank);
    return std::nullopt;
  }
  const int64_t index = IndexOf(names, reference);
  if (reference != kWildcard && index < std::min<int64_t>(names.size(), rank)) {
    return index;
  }
  violations.Add("UNKNOWN_DIM", field, "no dim is called ", Quote(reference),
                 "; dim_names is ", FormatNames(names));
  return std::nullopt;
}

absl::StatusOr<std::vector<std::string>> UnifyNames(
    std::span<const std::string> left, std::span<const std::string> right) {
  Violations violations;
  CheckDimNames(left, "left", violations);
  CheckDimNames(right, "right", violations);
  MP_RETURN_IF_ERROR(violations.ToStatus());
  std::vector<std::string> names(std::max(left.size(), right.size()),
                                 std::string(kWildcard));
  int64_t l = left.size();
  int64_t r = right.size();
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    const bool left_named = --l >= 0 && left[l] != kWildcard;
    const bool right_named = --r >= 0 && right[r] != kWildcard;
    if (left_named && right_named) {
      if (left[l] != right[r]) {
        return InvalidArgument("left, right: ", Locate(left, l),
                               " clashes with ", Locate(right, r));
      }
      *name = left[l];
    } else if (left_named) {
      MP_RETURN_IF_ERROR(CheckAligned(left, l, right));
      *name = left[l];
    } else if (right_named) {
      MP_RETURN_IF_ERROR(CheckAligned(right, r, left));
      *name = right[r];
    }
  }
  return names;
}

std::string DescribeDim(int dim, std::span<const std::string> names) {
  if (dim >= std::ssize(names) || names[dim] == kWildcard) {
    return absl::StrCat("dim ", dim);
  }
  return absl::StrCat("dim ", dim, " (", Quote(names[dim]), ")");
}

}  // namespace meshplan
