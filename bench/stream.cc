// A 100 MB select-and-scatter beside a bare streaming echo, for stream.py.
// Arguments: ADDRESS of a meshplan server, and ADDRESS of an echo server.
// With the one argument "echo" it is that server, and prints its port.

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <random>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "bench/timing.h"
#include "client/client.h"
#include "client/remote.h"
#include "grpcpp/grpcpp.h"
#include "meshplan/v1/compute_service.grpc.pb.h"
#include "meshplan/v1/compute_service.pb.h"

namespace meshplan {
namespace {

// Sends each operand piece back, without copying or even reading it.
class Echo final : public v1::ComputeService::Service {
  grpc::Status StreamSelectAndScatter(
      grpc::ServerContext*,
      grpc::ServerReaderWriter<v1::StreamSelectAndScatterResponse,
                               v1::StreamSelectAndScatterRequest>* stream)
      override {
    v1::StreamSelectAndScatterResponse response;
    for (v1::StreamSelectAndScatterRequest request; stream->Read(&request);
         stream->Write(response)) {
      response.set_offset(request.operand_offset());
      response.set_result(request.operand());
    }
    return grpc::Status::OK;
  }
};

void ServeEcho() {
  Echo echo;
  int port = 0;
  const auto server =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(),
                            &port)
          .RegisterService(&echo)
          .BuildAndStart();
  std::cout << port << '\n' << std::flush;
  server->Wait();
}

std::string RandomFloats(size_t count) {
  std::minstd_rand random(1);
  std::vector<float> values(count);
  for (float& value : values) value = random() % 1000;
  return {reinterpret_cast<const char*>(values.data()), count * sizeof(float)};
}

void Run(const std::string& address, const std::string& echo_address) {
  v1::SelectAndScatterRequest header;
  for (int dim = 0; dim < 4; ++dim) {
    const bool pooled = dim == 1 || dim == 2;
    const int64_t size = pooled ? 112 : dim == 0 ? 32 : 64;
    header.mutable_operand()->add_shape(size);
    header.mutable_source()->add_shape(pooled ? size / 2 : size);
    header.add_window_shape(pooled ? 3 : 1);
    header.add_window_strides(pooled ? 2 : 1);
    header.add_padding()->set_low(pooled ? 1 : 0);
  }
  const std::string operand = RandomFloats(size_t{32} * 112 * 112 * 64);
  const std::string source = RandomFloats(size_t{32} * 56 * 56 * 64);
  std::string result(operand.size(), '\0');
  const auto call = [&](Client& client) {
    return [&] {
      CHECK_OK(client.StreamScatter(
          header, operand, source, [&](int64_t offset, std::string_view bytes) {
            bytes.copy(&result[offset], bytes.size());
            return absl::OkStatus();
          }));
    };
  };
  const auto echo = Connect({echo_address}).value();
  const auto server = Connect({address}).value();
  const auto [echo_ms, scatter_ms] = Race(21, call(*echo), call(*server));
  absl::PrintF(
      "%.0f MB operand: echo %.1f ms, select-and-scatter %.1f ms, ratio %.2f\n",
      operand.size() / 1e6, echo_ms, scatter_ms, scatter_ms / echo_ms);
}

}  // namespace

}  // namespace meshplan

int main(int argc, char** argv) {
  argc == 3 ? meshplan::Run(argv[1], argv[2]) : meshplan::ServeEcho();
}
