#ifndef MESHPLAN_CORE_BASE_VIOLATIONS_H_
#define MESHPLAN_CORE_BASE_VIOLATIONS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace meshplan {

// One fault in a description.
struct Violation {
  std::string code;     // Stable, for programs: "NOT_DIVISIBLE".
  std::string field;    // "shape[1]"
  std::string message;  // Says what to change.
};

// Collects faults, so that a caller learns all of them at once.
class Violations {
 public:
  template <typename... Parts>
  void Add(std::string_view code, std::string_view field,
           const Parts&... message) {
    items_.push_back(
        {std::string(code), std::string(field), absl::StrCat(message...)});
  }

  bool empty() const { return items_.empty(); }
  size_t size() const { return items_.size(); }
  const std::vector<Violation>& items() const { return items_; }

  // OK if there are none, else INVALID_ARGUMENT with `prefix` before each
  // field.
  absl::Status ToStatus(std::string_view prefix = "") const;

 private:
  std::vector<Violation> items_;
};

// "shape[1]"
inline std::string Indexed(std::string_view field, int64_t index) {
  return absl::StrCat(field, "[", index, "]");
}

}  // namespace meshplan

#endif  // MESHPLAN_CORE_BASE_VIOLATIONS_H_
