#ifndef MESHPLAN_CORE_BASE_JSON_H_
#define MESHPLAN_CORE_BASE_JSON_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace meshplan {

// A syntax error is INVALID_ARGUMENT with its line. So is deep nesting, which
// would overflow the stack when the value is copied or printed.
absl::StatusOr<nlohmann::json> ParseJson(std::string_view text);

// Compact, with invalid UTF-8 replaced.
std::string DumpJson(const nlohmann::json& value);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_BASE_JSON_H_
