#ifndef MESHPLAN_SERVICE_METHODS_H_
#define MESHPLAN_SERVICE_METHODS_H_

#include <functional>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/base/budget.h"
#include "core/hardware/catalog.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "service/call.h"

namespace meshplan {

// A unary method of the API, without any transport.
class Method {
 public:
  using Message = google::protobuf::Message;

  template <typename Request, typename Response>
  explicit Method(absl::Status (*handler)(const Request&, Call&, Response&))
      : Method(
            Request::default_instance(), Response::default_instance(),
            [handler](const Message& request, Call& call, Message& response) {
              return handler(static_cast<const Request&>(request), call,
                             static_cast<Response&>(response));
            }) {}

  const google::protobuf::MethodDescriptor& descriptor() const {
    return *descriptor_;
  }
  const Message& request_prototype() const { return *request_; }
  const Message& response_prototype() const { return *response_; }

  // Takes the paging fields out of `request`, and runs the handler. An error's
  // message is short enough for gRPC's trailers.
  absl::Status Run(Message& request, const hardware::Catalog& catalog,
                   Budget& budget, int threads, Message& response) const;

 private:
  using Handler = std::function<absl::Status(const Message&, Call&, Message&)>;

  Method(const Message& request, const Message& response, Handler handler);
  absl::Status RunPaged(Message& request, const hardware::Catalog& catalog,
                        Budget& budget, int threads, Message& response) const;

  const google::protobuf::MethodDescriptor* descriptor_;
  const Message* request_;
  const Message* response_;
  Handler handler_;
  // Null if the method has no pages.
  const google::protobuf::FieldDescriptor* page_size_;
  const google::protobuf::FieldDescriptor* page_token_;
  const google::protobuf::FieldDescriptor* next_page_token_;
};

std::span<const Method> UnaryMethods();

// Null for a streaming method.
const Method* FindMethod(const google::protobuf::MethodDescriptor* descriptor);

// Turns an exception into a status, and shortens an error's message.
absl::Status Guarded(absl::FunctionRef<absl::Status()> run);

}  // namespace meshplan

#endif  // MESHPLAN_SERVICE_METHODS_H_
