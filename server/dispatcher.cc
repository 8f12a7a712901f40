#include "server/dispatcher.h"

#include <algorithm>

#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "server/log.h"
#include "server/wire_check.h"

namespace meshplan {
namespace {

struct LaneCeilings {
  int64_t request_bytes;
  int64_t work;
  int64_t memory;
};

// Some tens of microseconds on gRPC's own threads, and a few milliseconds in
// the light lane.
constexpr LaneCeilings kInline = {4 << 10, 40'000, 256 << 10};
constexpr LaneCeilings kLight = {256 << 10, 5'000'000, 8 << 20};
constexpr LaneCeilings kNone = {kMaxInt64, kMaxInt64, kMaxInt64};

const LaneCeilings& CeilingsOf(Lane lane) {
  return lane == Lane::kInline  ? kInline
         : lane == Lane::kLight ? kLight
                                : kNone;
}

constexpr int64_t kLeaseStep = 64 << 10;

}  // namespace

Dispatcher::Dispatcher(const ServerOptions& options, Metrics& metrics)
    : options_(options),
      metrics_(metrics),
      memory_(options.call_memory()),
      light_(CeilDiv(options.threads, 2), options.max_queue),
      heavy_(options.threads, options.max_queue,
             WorkQueue::Priority::kBackground),
      streams_(options.max_streams, 0, WorkQueue::Priority::kBackground) {
  for (const auto& [name, lane] : {std::pair{"light", &light_},
                                   {"heavy", &heavy_},
                                   {"stream", &streams_}}) {
    metrics.Watch("meshplan_queued_calls", "Calls that wait for a worker.",
                  {{"lane", name}},
                  [lane] { return lane->occupancy().waiting; });
    metrics.Watch("meshplan_running_calls", "Calls on a worker.",
                  {{"lane", name}},
                  [lane] { return lane->occupancy().running; });
  }
  metrics.Watch("meshplan_admitted_bytes",
                "Estimated memory of the admitted calls.", {},
                [this] { return memory_.used(); });
  metrics.Watch("meshplan_admission_capacity_bytes",
                "What admitted calls may hold together.", {},
                [this] { return memory_.capacity(); });
  metrics.Watch("meshplan_memory_limit_bytes", "The value of --memory-limit.",
                {}, [this] { return options_.memory_limit; });
}

Lane Dispatcher::FirstLaneFor(int64_t request_bytes) {
  if (request_bytes <= kInline.request_bytes) return Lane::kInline;
  return request_bytes <= kLight.request_bytes ? Lane::kLight : Lane::kHeavy;
}

absl::Status Dispatcher::Refuse(Refusal refusal, absl::Status status) {
  metrics_.Count(refusal);
  return status;
}

absl::Status Dispatcher::Submit(Lane lane, WorkQueue::Task* task) {
  if (queue(lane).TrySubmit(task)) return absl::OkStatus();
  return Refuse(Refusal::kQueueFull,
                absl::UnavailableError(
                    lane == Lane::kStream
                        ? "busy: all streams are taken (--max-streams); retry"
                        : "busy: the queue is full (--max-queue); retry"));
}

absl::Status Dispatcher::CheckOpen() {
  return closed_ ? Refuse(Refusal::kDraining,
                          absl::UnavailableError(
                              "this replica is shutting down; retry"))
                 : absl::OkStatus();
}

absl::Status Dispatcher::Parse(grpc::ByteBuffer& bytes, Budget& budget,
                               google::protobuf::Message& request) {
  if (!bytes.Valid()) {
    return Refuse(Refusal::kUnparseable,
                  InvalidArgument("the call has no request"));
  }
  MP_RETURN_IF_ERROR(
      options_.request_bytes.Check("bytes of the request", bytes.Length()));
  {
    grpc::ProtoBufferReader reader(&bytes);
    const absl::StatusOr<int64_t> memory = CheckWireFormat(
        *request.GetDescriptor(), reader, bytes.Length(), budget);
    if (absl::IsInvalidArgument(memory.status())) {
      return Refuse(Refusal::kUnparseable, memory.status());
    }
    MP_RETURN_IF_ERROR(memory.ok() ? budget.Reserve(*memory, 1)
                                   : memory.status());
  }
  grpc::ProtoBufferReader reader(&bytes);
  if (request.ParseFromZeroCopyStream(&reader)) return absl::OkStatus();
  return Refuse(Refusal::kUnparseable,
                InvalidArgument("cannot parse the request: a string is not "
                                "UTF-8, or a list is cut short"));
}

grpc::Status Dispatcher::Conclude(
    const google::protobuf::MethodDescriptor& method,
    const MethodMetrics& series, MethodMetrics::Clock::time_point start,
    const absl::Status& status) {
  series.Finish(start, status.code());
  if (status.ok()) return grpc::Status::OK;
  if (absl::IsResourceExhausted(status)) metrics_.Count(Refusal::kLimit);
  const LogFields fields = {
      {"method", method.name()},
      {"code", absl::StatusCodeToStringView(status.code())},
      {"message", status.message()}};
  if (absl::IsInternal(status)) {
    Log("error", "internal_error", fields);
  } else if (absl::IsUnavailable(status) || absl::IsResourceExhausted(status)) {
    Log("warning", "call_refused", fields);
  } else {
    Log("info", "call_failed", fields);
  }
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message())};
}

LaneSupervisor::LaneSupervisor(Dispatcher& dispatcher, Lane lane,
                               const grpc::CallbackServerContext& context,
                               MemoryPool::Lease* lease)
    : dispatcher_(dispatcher),
      lane_(lane),
      context_(context),
      lease_(lease),
      least_lease_(lease == nullptr ? 0 : lease->bytes()) {}

absl::Status LaneSupervisor::Outgrow() {
  outgrown_ = true;
  return absl::AbortedError("outgrew its lane");
}

absl::Status LaneSupervisor::Allow(int64_t work) {
  if (work > CeilingsOf(lane_).work) return Outgrow();
  return lane_ != Lane::kInline && context_.IsCancelled()
             ? StatusOfCancelled(context_)
             : absl::OkStatus();
}

absl::Status LaneSupervisor::Grant(int64_t bytes) {
  const int64_t total = SaturatingAdd(granted_, bytes);
  MP_RETURN_IF_ERROR(Hold(total));
  granted_ = total;
  return absl::OkStatus();
}

void LaneSupervisor::Release(int64_t bytes) {
  granted_ -= bytes;
  if (lease_ == nullptr) return;
  lease_->ShrinkTo(std::max(granted_ + kLeaseStep, least_lease_));
}

absl::Status LaneSupervisor::Hold(int64_t bytes) {
  if (bytes > CeilingsOf(lane_).memory) return Outgrow();
  if (lease_ == nullptr || bytes <= lease_->bytes()) return absl::OkStatus();
  // An eighth of the pool is kept for light calls.
  const int64_t capacity = dispatcher_.memory().capacity();
  const int64_t ceiling =
      lane_ == Lane::kLight ? capacity : capacity - capacity / 8;
  if (bytes > ceiling) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the call needs at least ", FormatBytes(bytes),
                     " of memory, and one call may have ", FormatBytes(ceiling),
                     " (--memory-limit)"));
  }
  if (lease_->GrowTo(std::min(bytes + kLeaseStep, ceiling), ceiling)) {
    return absl::OkStatus();
  }
  return dispatcher_.Refuse(
      Refusal::kMemoryFull,
      absl::UnavailableError(
          "busy: other calls hold the memory (--memory-limit); retry"));
}

absl::Status StatusOfCancelled(const grpc::CallbackServerContext& context) {
  // The client's timer may fire a little before the server's.
  if (context.deadline() <=
      std::chrono::system_clock::now() + std::chrono::milliseconds(20)) {
    return absl::DeadlineExceededError("the deadline has passed");
  }
  return absl::CancelledError("the call was cancelled");
}

}  // namespace meshplan
