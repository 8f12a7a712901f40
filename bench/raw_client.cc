#include "bench/raw_client.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/log/check.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "formats/json.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "proto/api.h"

namespace meshplan {
namespace {

std::shared_ptr<grpc::Channel> OwnChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(),
                                   arguments);
}

}  // namespace

RawRequest RawRequest::FromJson(const std::string& method,
                                const std::string& json) {
  const auto* found = *std::ranges::find(
      ApiMethods(), method, &google::protobuf::MethodDescriptor::name);
  const std::unique_ptr<google::protobuf::Message> request(
      google::protobuf::MessageFactory::generated_factory()
          ->GetPrototype(found->input_type())
          ->New());
  CHECK_OK(meshplan::FromJson(json, *request));
  return FromBytes(PathOf(*found), request->SerializeAsString());
}

RawRequest RawRequest::FromBytes(std::string path, const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {std::move(path), grpc::ByteBuffer(&slice, 1)};
}

RawClient::RawClient(const std::string& address) : stub_(OwnChannel(address)) {}

std::shared_ptr<grpc::ClientContext> RawClient::Start(const RawRequest& request,
                                                      absl::Duration timeout,
                                                      Done done) {
  auto context = std::make_shared<grpc::ClientContext>();
  auto response = std::make_shared<grpc::ByteBuffer>();
  if (timeout != absl::InfiniteDuration()) {
    context->set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  }
  stub_.UnaryCall(
      context.get(), request.path, {}, &request.bytes, response.get(),
      [context, response, done = std::move(done)](const grpc::Status& status) {
        done(status, *response);
      });
  return context;
}

grpc::Status RawClient::Call(const RawRequest& request,
                             grpc::ByteBuffer& response) {
  grpc::ClientContext context;
  grpc::CompletionQueue queue;
  grpc::Status status;
  const auto call =
      stub_.PrepareUnaryCall(&context, request.path, request.bytes, &queue);
  call->StartCall();
  call->Finish(&response, &status, &queue);
  void* tag;
  bool ok;
  queue.Next(&tag, &ok);
  return status;
}

}  // namespace meshplan
