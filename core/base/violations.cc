#include "core/base/violations.h"

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace meshplan {

absl::Status Violations::ToStatus(std::string_view prefix) const {
  if (items_.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrJoin(
      items_, "; ", [&](std::string* out, const Violation& violation) {
        absl::StrAppend(out, prefix, violation.field, ": ", violation.message);
      }));
}

}  // namespace meshplan
