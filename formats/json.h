#ifndef MESHPLAN_FORMATS_JSON_H_
#define MESHPLAN_FORMATS_JSON_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace meshplan {

// Proto3 JSON. An unknown field is INVALID_ARGUMENT, except among the outputs
// of a Plan, which a newer release may have written.
absl::Status FromJson(std::string_view text,
                      google::protobuf::Message& message);

// In snake_case, with default values written out.
std::string ToJson(const google::protobuf::Message& message, bool indented);

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_JSON_H_
