#include "client/in_process.h"

#include <memory>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "client/client.h"
#include "core/base/budget.h"
#include "core/base/limits.h"
#include "core/hardware/catalog.h"
#include "google/protobuf/descriptor.h"
#include "meshplan/v1/compute_service.pb.h"
#include "service/methods.h"
#include "service/scatter.h"

namespace meshplan {
namespace {

class InProcess final : public Client {
 public:
  InProcess(const Limits& limits, const hardware::Catalog& catalog)
      : limits_(limits), catalog_(catalog) {}

  absl::Status StreamScatter(const v1::SelectAndScatterRequest& header,
                             std::string_view operand, std::string_view source,
                             const ResultSink& sink) override {
    Channel channel(Pieces(header, operand, source, nullptr), sink);
    Budget budget(limits_);
    return Guarded(
        [&] { return handlers::StreamSelectAndScatter(channel, budget); });
  }

 private:
  class Channel final : public handlers::ScatterChannel {
   public:
    Channel(Pieces pieces, const ResultSink& sink)
        : pieces_(std::move(pieces)), sink_(sink) {}

    absl::StatusOr<bool> Read(
        v1::StreamSelectAndScatterRequest& request) override {
      return pieces_.Next(request);
    }
    absl::Status Write(
        const v1::StreamSelectAndScatterResponse& response) override {
      absl::Cord bytes = response.result();
      return sink_(response.offset(), bytes.Flatten());
    }

   private:
    Pieces pieces_;
    const ResultSink& sink_;
  };

  absl::Status Send(const google::protobuf::MethodDescriptor& method,
                    const Message& request, Message& response) override {
    const std::unique_ptr<Message> copy(request.New());
    copy->CopyFrom(request);
    Budget budget(limits_);
    return FindMethod(&method)->Run(
        *copy, catalog_, budget, std::thread::hardware_concurrency(), response);
  }

  const Limits limits_;
  const hardware::Catalog& catalog_;
};

}  // namespace

std::unique_ptr<Client> InProcessClient(const Limits& limits,
                                        const hardware::Catalog& catalog) {
  return std::make_unique<InProcess>(limits, catalog);
}

}  // namespace meshplan
