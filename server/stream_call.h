#ifndef MESHPLAN_SERVER_STREAM_CALL_H_
#define MESHPLAN_SERVER_STREAM_CALL_H_

#include "google/protobuf/descriptor.h"
#include "grpcpp/support/server_callback.h"
#include "server/dispatcher.h"
#include "server/metrics.h"

namespace meshplan {

// Takes one StreamSelectAndScatter call to a thread of the stream lane.
grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* StartStreamCall(
    Dispatcher& dispatcher, const google::protobuf::MethodDescriptor& method,
    const MethodMetrics& series, grpc::CallbackServerContext* context);

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_STREAM_CALL_H_
