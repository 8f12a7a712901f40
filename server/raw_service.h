#ifndef MESHPLAN_SERVER_RAW_SERVICE_H_
#define MESHPLAN_SERVER_RAW_SERVICE_H_

#include <deque>
#include <string>

#include "google/protobuf/descriptor.h"
#include "grpcpp/impl/service_type.h"
#include "server/dispatcher.h"
#include "server/metrics.h"

namespace meshplan {

// A service whose methods get raw bytes, so that a request is measured before
// it is parsed, and one that cannot be parsed is still answered and counted. It
// is put together as gRPC's generated code does it, but from the table of
// methods.
class RawService : public grpc::Service {
 public:
  void Add(const google::protobuf::MethodDescriptor& descriptor,
           Dispatcher& dispatcher, Metrics& metrics);

 private:
  std::deque<std::string> paths_;
  std::deque<MethodMetrics> series_;
};

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_RAW_SERVICE_H_
