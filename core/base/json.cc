#include "core/base/json.h"

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/base/text.h"

namespace meshplan {
namespace {

constexpr int kMaxDepth = 64;

// nlohmann's own depth callback takes quadratic time on long lists.
bool NestsTooDeep(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxDepth; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      depth += (text[i] == '[' || text[i] == '{') -
               (text[i] == ']' || text[i] == '}');
    }
  }
  return depth > kMaxDepth;
}

}  // namespace

absl::StatusOr<nlohmann::json> ParseJson(std::string_view text) {
  if (NestsTooDeep(text)) {
    return InvalidArgument("the JSON nests deeper than ", kMaxDepth, " levels");
  }
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    // Leaves out the library's prefix, and the quoted bytes, which may be no
    // text.
    std::string_view message = error.what();
    message = message.substr(message.find("] ") + 2);
    return InvalidArgument(
        "not valid UTF-8 JSON: ",
        Abbreviate(message.substr(0, message.find("; last read")), 200));
  }
}

std::string DumpJson(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace meshplan
