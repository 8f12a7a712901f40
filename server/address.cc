#include "server/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/base/text.h"

namespace meshplan {

// gRPC would take a missing port for 443, and cut a large one to 16 bits.
absl::StatusOr<std::string> HostOf(std::string_view flag,
                                   const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = -1;
  if (colon == 0 || colon == std::string::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 0 ||
      port > 65535) {
    return InvalidArgument(
        flag, ": ", Quote(address),
        " is not HOST:PORT, as in 127.0.0.1:50051 or [::]:50051");
  }
  return address.substr(0, colon);
}

bool IsLoopback(const std::string& host) {
  in_addr address;
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> 24 == 127;
  }
  return absl::EqualsIgnoreCase(host, "localhost") || host == "[::1]";
}

}  // namespace meshplan
