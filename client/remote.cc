#include "client/remote.h"

#include <algorithm>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <random>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/client.h"
#include "core/base/text.h"
#include "google/protobuf/descriptor.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/security/credentials.h"
#include "meshplan/v1/compute_service.grpc.pb.h"
#include "meshplan/v1/compute_service.pb.h"
#include "proto/api.h"

namespace meshplan {
namespace {

absl::Status FromGrpc(const grpc::Status& status) {
  // A server whose transport is out of memory resets calls. That means busy,
  // not past a limit.
  if (status.error_code() == grpc::RESOURCE_EXHAUSTED &&
      status.error_message().find("RST_STREAM") != std::string::npos) {
    return absl::UnavailableError("busy: " + status.error_message());
  }
  // This client cancels no call whose status it reads. A stopping server does,
  // to calls that reach it in its last moment.
  if (status.error_code() == grpc::CANCELLED) {
    return absl::UnavailableError("the server stopped before it took the call");
  }
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

class Remote final : public Client {
 public:
  Remote(ConnectOptions options, const std::shared_ptr<grpc::Channel>& channel)
      : options_(std::move(options)), unary_(channel), compute_(channel) {}

  absl::Status StreamScatter(const v1::SelectAndScatterRequest& header,
                             std::string_view operand, std::string_view source,
                             const ResultSink& sink) override {
    // gRPC may still hold pieces of the tensors when a call has ended.
    auto released = std::make_shared<std::promise<void>>();
    std::future<void> all_released = released->get_future();
    absl::Status status =
        Retry(options_.timeout +
                  absl::Seconds(1e-7 * (operand.size() + source.size())),
              [&](grpc::ClientContext& context) {
                return StreamOnce(
                    context, Pieces(header, operand, source, released), sink);
              });
    released.reset();
    all_released.wait();
    return status;
  }

 private:
  absl::Status Send(const google::protobuf::MethodDescriptor& method,
                    const Message& request, Message& response) override {
    const std::string path = PathOf(method);
    return Retry(options_.timeout, [&](grpc::ClientContext& context) {
      grpc::CompletionQueue queue;
      grpc::Status status;
      const auto call =
          unary_.PrepareUnaryCall(&context, path, request, &queue);
      call->StartCall();
      call->Finish(&response, &status, &queue);
      void* tag;
      bool ok;
      queue.Next(&tag, &ok);
      return FromGrpc(status);
    });
  }

  absl::Status StreamOnce(grpc::ClientContext& context, Pieces pieces,
                          const ResultSink& sink) {
    const auto stream = compute_.StreamSelectAndScatter(&context);
    std::thread writer([&] {
      v1::StreamSelectAndScatterRequest request;
      while (pieces.Next(request)) {
        if (!stream->Write(request)) return;
      }
      stream->WritesDone();
    });
    absl::Status taken;
    for (v1::StreamSelectAndScatterResponse response;
         taken.ok() && stream->Read(&response);) {
      int64_t offset = response.offset();
      for (std::string_view chunk : response.result().Chunks()) {
        if (taken.ok()) taken = sink(offset, chunk);
        offset += chunk.size();
      }
    }
    if (!taken.ok()) context.TryCancel();
    writer.join();
    taken.Update(FromGrpc(stream->Finish()));
    return taken;
  }

  absl::Status Retry(
      absl::Duration timeout,
      absl::FunctionRef<absl::Status(grpc::ClientContext&)> attempt) const {
    const absl::Time deadline = absl::Now() + timeout;
    absl::Duration pause = absl::Milliseconds(25);
    for (int attempts = 1;;
         ++attempts, pause = std::min(2 * pause, absl::Seconds(1))) {
      grpc::ClientContext context;
      context.set_deadline(absl::ToChronoTime(deadline));
      absl::Status status = attempt(context);
      if (!absl::IsUnavailable(status) ||
          (options_.max_attempts && attempts >= *options_.max_attempts)) {
        return status;
      }
      // Clients that were refused together must not return together.
      std::random_device random;
      absl::SleepFor(
          std::min(pause * std::uniform_real_distribution(0.5, 1.0)(random),
                   deadline - absl::Now()));
      if (absl::Now() >= deadline) return status;
    }
  }

  const ConnectOptions options_;
  grpc::TemplatedGenericStub<Message, Message> unary_;
  v1::ComputeService::Stub compute_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Connect(const ConnectOptions& options) {
  if (options.address.empty()) {
    return InvalidArgument("the server's address is empty");
  }
  if (options.timeout <= absl::ZeroDuration()) {
    return InvalidArgument("the timeout must be positive");
  }
  grpc::ChannelArguments arguments;
  arguments.SetLoadBalancingPolicyName("round_robin");
  // One group of millions of devices is larger than gRPC's default.
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  std::shared_ptr<grpc::ChannelCredentials> credentials =
      grpc::InsecureChannelCredentials();
  if (const std::optional<ClientTls>& tls = options.tls) {
    if (tls->certificate.empty() != tls->key.empty()) {
      return InvalidArgument("mutual TLS needs both a certificate and its key");
    }
    credentials =
        grpc::SslCredentials({tls->authorities, tls->key, tls->certificate});
    if (!tls->server_name.empty()) {
      arguments.SetSslTargetNameOverride(tls->server_name);
    }
  }
  return std::make_unique<Remote>(
      options,
      grpc::CreateCustomChannel(options.address, credentials, arguments));
}

}  // namespace meshplan
