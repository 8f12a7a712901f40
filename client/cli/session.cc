#include "client/cli/session.h"

#include <iostream>

#include "formats/json.h"
#include "google/protobuf/message.h"

namespace meshplan::cli {

void Session::PrintJson(const google::protobuf::Message& message) {
  std::cout << ToJson(message, /*indented=*/true) << '\n';
}

}  // namespace meshplan::cli
