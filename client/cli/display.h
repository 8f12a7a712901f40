#ifndef MESHPLAN_CLIENT_CLI_DISPLAY_H_
#define MESHPLAN_CLIENT_CLI_DISPLAY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/repeated_ptr_field.h"
#include "meshplan/v1/types.pb.h"

namespace meshplan::cli {

// How the API's values are shown to people.

// "#####....." for a half.
std::string Bar(double fraction, int width = 30);

// "[2, 3]"
template <typename Items>
std::string Bracketed(const Items& items) {
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

// "[0:4, 8:16]", of a message with `offset` and `shape`.
template <typename Box>
std::string Slices(const Box& box) {
  std::vector<std::string> slices;
  slices.reserve(box.shape_size());
  for (int dim = 0; dim < box.shape_size(); ++dim) {
    slices.push_back(
        absl::StrCat(box.offset(dim), ":", box.offset(dim) + box.shape(dim)));
  }
  return Bracketed(slices);
}

// "0-3, 8, 9"
std::string Runs(const std::vector<int64_t>& ids);

// "dp=2,tp=4"
std::string FormatMesh(const v1::Mesh& mesh);

void PrintViolations(
    const google::protobuf::RepeatedPtrField<v1::Violation>& violations);

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_DISPLAY_H_
