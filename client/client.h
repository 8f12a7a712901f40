#ifndef MESHPLAN_CLIENT_CLIENT_H_
#define MESHPLAN_CLIENT_CLIENT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/status_macros.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"

namespace meshplan {

namespace v1 {
class SelectAndScatterRequest;
class StreamSelectAndScatterRequest;
}  // namespace v1

// Calls meshplan. The request's type names the method. Thread-safe.
//
//   v1::ListGroupsRequest request = ...;
//   auto groups = client->Call<v1::ListGroupsResponse>(request);
//
// Make one with Connect (remote.h) or InProcessClient (in_process.h).
class Client {
 public:
  using Message = google::protobuf::Message;
  // Takes the result's bytes from `offset` on. After a retry it starts from 0
  // again.
  using ResultSink =
      std::function<absl::Status(int64_t offset, std::string_view bytes)>;

  virtual ~Client() = default;

  // The whole answer, with the lists of all its pages joined.
  template <typename Response>
  absl::StatusOr<Response> Call(const Message& request) {
    Response whole;
    MP_RETURN_IF_ERROR(
        ForEachPage<Response>(request, [&](const Response& page) {
          whole.MergeFrom(page);
          return true;
        }));
    return whole;
  }

  // Calls `visit` for each page, without its token, while it returns true.
  template <typename Response>
  absl::Status ForEachPage(const Message& request,
                           absl::FunctionRef<bool(const Response&)> visit) {
    Response page;
    return FollowPages(request, page, [&] { return visit(page); });
  }

  // One page. A large select-and-scatter is streamed.
  absl::Status CallOnce(const Message& request, Message& response);

  // Select-and-scatter on tensors of any size, such as mapped files. The
  // tensors of `header` have only their dtype and shape.
  virtual absl::Status StreamScatter(const v1::SelectAndScatterRequest& header,
                                     std::string_view operand,
                                     std::string_view source,
                                     const ResultSink& sink) = 0;

 protected:
  // Cuts both tensors into the messages of a stream, without copying them.
  class Pieces {
   public:
    // The tensors are in use until all copies of `keep_alive` are gone.
    Pieces(const v1::SelectAndScatterRequest& header, std::string_view operand,
           std::string_view source, std::shared_ptr<void> keep_alive);

    // False after the last.
    bool Next(v1::StreamSelectAndScatterRequest& request);

   private:
    const v1::SelectAndScatterRequest& header_;
    std::string_view operand_;
    std::string_view source_;
    std::shared_ptr<void> keep_alive_;
    int64_t count_;
    int64_t next_ = 0;
  };

 private:
  virtual absl::Status Send(const google::protobuf::MethodDescriptor& method,
                            const Message& request, Message& response) = 0;

  absl::Status FollowPages(const Message& request, Message& page,
                           absl::FunctionRef<bool()> visit);
};

}  // namespace meshplan

#endif  // MESHPLAN_CLIENT_CLIENT_H_
