#ifndef MESHPLAN_SERVER_UNARY_CALL_H_
#define MESHPLAN_SERVER_UNARY_CALL_H_

#include "grpcpp/support/server_callback.h"
#include "server/dispatcher.h"
#include "server/metrics.h"
#include "service/methods.h"

namespace meshplan {

// Takes one unary call from its raw request to its raw response.
grpc::ServerUnaryReactor* StartUnaryCall(Dispatcher& dispatcher,
                                         const Method& method,
                                         const MethodMetrics& series,
                                         grpc::CallbackServerContext* context,
                                         const grpc::ByteBuffer* request,
                                         grpc::ByteBuffer* response);

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_UNARY_CALL_H_
