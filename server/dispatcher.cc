#include "server/dispatcher.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/options.h"
#include "server/wire_check.h"

namespace meshplan {
namespace {

struct LaneCeilings {
  int64_t request_bytes;
  int64_t work;
  int64_t memory;
};

// For the lanes before the heavy one. Some tens of microseconds on gRPC's own
// threads, a few milliseconds in the light lane, and in the medium lane what it
// takes to plan a usual job.
constexpr std::array<LaneCeilings, 3> kCeilings = {{
    {4 << 10, 40'000, 256 << 10},
    {256 << 10, 5'000'000, 8 << 20},
    {1 << 20, 200'000'000, 32 << 20},
}};

Lane LightestLaneFor(int64_t LaneCeilings::* resource, int64_t amount) {
  return static_cast<Lane>(
      std::ranges::lower_bound(kCeilings, amount, {}, resource) -
      kCeilings.begin());
}

// How full a call may make the pool. The rest is kept for lighter calls.
int64_t PoolCeiling(Lane lane, int64_t capacity) {
  if (lane == Lane::kLight) return capacity;
  return capacity - capacity / (lane == Lane::kMedium ? 16 : 8);
}

constexpr int64_t kLeaseStep = 64 << 10;

}  // namespace

Dispatcher::Dispatcher(const ServerOptions& options, Metrics& metrics)
    : options_(options),
      metrics_(metrics),
      memory_(options.call_memory()),
      unary_({(options.threads + 1) / 2, (options.threads + 1) / 2,
              options.threads},
             options.max_queue),
      streams_({options.max_streams}, 0) {
  for (const auto& [name, lane] : {std::pair{"light", Lane::kLight},
                                   {"medium", Lane::kMedium},
                                   {"heavy", Lane::kHeavy},
                                   {"stream", Lane::kStream}}) {
    const auto [queue, number] = Find(lane);
    metrics.Watch("meshplan_queued_calls", "Calls that wait for a worker.",
                  {{"lane", name}},
                  [queue, number] { return queue->occupancy(number).waiting; });
    metrics.Watch("meshplan_running_calls", "Calls on a worker.",
                  {{"lane", name}},
                  [queue, number] { return queue->occupancy(number).running; });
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
  return LightestLaneFor(&LaneCeilings::request_bytes, request_bytes);
}

std::pair<WorkQueue*, int> Dispatcher::Find(Lane lane) {
  if (lane == Lane::kStream) return {&streams_, 0};
  return {&unary_, static_cast<int>(lane) - static_cast<int>(Lane::kLight)};
}

absl::Status Dispatcher::Refuse(Refusal refusal, absl::Status status) {
  metrics_.Count(refusal);
  return status;
}

absl::Status Dispatcher::Submit(Lane lane, WorkQueue::Task* task) {
  const auto [queue, number] = Find(lane);
  if (queue->TrySubmit(task, number)) return absl::OkStatus();
  return Refuse(Refusal::kQueueFull,
                absl::UnavailableError(
                    lane == Lane::kStream
                        ? "busy: all streams are taken (--max-streams); retry"
                        : "busy: the queue is full (--max-queue); retry"));
}

bool Dispatcher::TryAdvance(Lane lane, WorkQueue::Task* task) {
  const auto [queue, number] = Find(lane);
  return queue->TryAdvance(task, number);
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
                               MemoryPool::Lease* lease, WorkQueue::Task* task)
    : dispatcher_(dispatcher),
      lane_(lane),
      context_(context),
      lease_(lease),
      task_(task),
      least_lease_(lease == nullptr ? 0 : lease->bytes()) {}

absl::Status LaneSupervisor::MoveTo(Lane lane) {
  if (lane > lane_) {
    lane_ = lane;
    outgrown_ =
        outgrown_ || task_ == nullptr || !dispatcher_.TryAdvance(lane, task_);
  }
  return outgrown_ ? absl::AbortedError("outgrew its lane") : absl::OkStatus();
}

absl::Status LaneSupervisor::Allow(int64_t work) {
  MP_RETURN_IF_ERROR(MoveTo(LightestLaneFor(&LaneCeilings::work, work)));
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
  MP_RETURN_IF_ERROR(MoveTo(LightestLaneFor(&LaneCeilings::memory, bytes)));
  if (lease_ == nullptr || bytes <= lease_->bytes()) return absl::OkStatus();
  const int64_t ceiling = PoolCeiling(lane_, dispatcher_.memory().capacity());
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
