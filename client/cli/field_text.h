#ifndef MESHPLAN_CLIENT_CLI_FIELD_TEXT_H_
#define MESHPLAN_CLIENT_CLI_FIELD_TEXT_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"

namespace meshplan::cli {

// Sets a field from a flag's text. An enum is named without its prefix, and a
// list may be "@FILE".
absl::Status SetField(google::protobuf::Message& message,
                      const google::protobuf::FieldDescriptor& field,
                      const std::string& text);

// What the help shows in place of that text.
std::string TypeNameOf(const google::protobuf::FieldDescriptor& field);

// `text`, or the content of the file if it is "@FILE".
absl::StatusOr<std::string> TextOrFile(const std::string& text);

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_FIELD_TEXT_H_
