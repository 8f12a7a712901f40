#include "core/base/limits.h"

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"

namespace meshplan {

absl::Status Limit::Exceeded(std::string_view what, int64_t count) const {
  return absl::ResourceExhaustedError(
      absl::StrCat(what, ": ", count == kMaxInt64 ? "at least " : "", count,
                   " is above the limit of ", value, " (", flag, ")"));
}

}  // namespace meshplan
