#ifndef MESHPLAN_SERVER_REFLECTION_H_
#define MESHPLAN_SERVER_REFLECTION_H_

#include <atomic>
#include <set>
#include <string>

#include "grpcpp/impl/service_type.h"

namespace meshplan {

// gRPC's reflection protocol, v1 and v1alpha, in a bounded amount of memory.
// gRPC's own service parses a request of any length, and sends a copy back.
class ReflectionService : public grpc::Service {
 public:
  ReflectionService();

  // Names a service to callers. Call it before the server starts.
  void List(const std::string& service) { services_.insert(service); }

 private:
  std::set<std::string> services_;
  std::set<std::string> paths_;  // gRPC keeps pointers to them.
  std::atomic<int> open_streams_ = 0;
};

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_REFLECTION_H_
