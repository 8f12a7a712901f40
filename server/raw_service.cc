#include "server/raw_service.h"

#include "google/protobuf/descriptor.h"
#include "grpcpp/impl/rpc_service_method.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "proto/api.h"
#include "server/dispatcher.h"
#include "server/metrics.h"
#include "server/stream_call.h"
#include "server/unary_call.h"
#include "service/methods.h"

namespace meshplan {

void RawService::Add(const google::protobuf::MethodDescriptor& descriptor,
                     Dispatcher& dispatcher, Metrics& metrics) {
  using grpc::ByteBuffer;
  using grpc::internal::RpcMethod;
  const Method* method = FindMethod(&descriptor);
  const MethodMetrics& series =
      series_.emplace_back(metrics.registry(), descriptor);
  AddMethod(new grpc::internal::RpcServiceMethod(
      paths_.emplace_back(PathOf(descriptor)).c_str(),
      method ? RpcMethod::NORMAL_RPC : RpcMethod::BIDI_STREAMING, nullptr));
  if (method != nullptr) {
    MarkMethodRawCallback(
        paths_.size() - 1,
        new grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>(
            [&, method](grpc::CallbackServerContext* context,
                        const ByteBuffer* request, ByteBuffer* response) {
              return StartUnaryCall(dispatcher, *method, series, context,
                                    request, response);
            }));
  } else {
    MarkMethodRawCallback(
        paths_.size() - 1,
        new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
            [&](grpc::CallbackServerContext* context) {
              return StartStreamCall(dispatcher, descriptor, series, context);
            }));
  }
}

}  // namespace meshplan
