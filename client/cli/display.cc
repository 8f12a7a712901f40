#include "client/cli/display.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/table.h"
#include "google/protobuf/repeated_ptr_field.h"
#include "meshplan/v1/types.pb.h"

namespace meshplan::cli {

std::string Bar(double fraction, int width) {
  const int filled =
      fraction > 0 ? std::lround(std::min(fraction, 1.0) * width) : 0;
  return std::string(filled, '#') + std::string(width - filled, '.');
}

std::string Runs(const std::vector<int64_t>& ids) {
  std::vector<std::string> runs;
  for (size_t first = 0; first < ids.size();) {
    size_t end = first + 1;
    while (end < ids.size() && ids[end] - 1 == ids[end - 1]) ++end;
    if (end - first < 3) end = first + 1;
    runs.push_back(end - first == 1
                       ? absl::StrCat(ids[first])
                       : absl::StrCat(ids[first], "-", ids[end - 1]));
    first = end;
  }
  return absl::StrJoin(runs, ", ");
}

std::string FormatMesh(const v1::Mesh& mesh) {
  return absl::StrJoin(mesh.axes(), ",",
                       [](std::string* out, const v1::Axis& axis) {
                         absl::StrAppend(out, axis.name(), "=", axis.size());
                       });
}

void PrintViolations(
    const google::protobuf::RepeatedPtrField<v1::Violation>& violations) {
  for (const v1::Violation& violation : violations) {
    Print("  ", violation.field(), ": ", violation.message());
  }
}

}  // namespace meshplan::cli
