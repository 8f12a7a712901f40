#include "server/stream_call.h"

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "google/protobuf/descriptor.h"
#include "grpcpp/impl/proto_utils.h"
#include "meshplan/v1/compute_service.pb.h"
#include "server/admission/memory_pool.h"
#include "server/admission/work_queue.h"
#include "server/dispatcher.h"
#include "server/metrics.h"
#include "service/methods.h"
#include "service/scatter.h"

namespace meshplan {
namespace {

// Lets the handler block on gRPC's callbacks. One read and one write are in
// flight while it computes.
class StreamCall final
    : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>,
      public WorkQueue::Task,
      public handlers::ScatterChannel {
 public:
  StreamCall(Dispatcher& dispatcher,
             const google::protobuf::MethodDescriptor& method,
             const MethodMetrics& series, grpc::CallbackServerContext& context)
      : dispatcher_(dispatcher),
        method_(method),
        series_(series),
        start_(series.Start()),
        context_(context),
        lease_(dispatcher.memory()),
        supervisor_(dispatcher, Lane::kStream, context, &lease_) {
    ++dispatcher_.pending_calls();
  }
  ~StreamCall() override {
    lease_.ShrinkTo(0);
    --dispatcher_.pending_calls();
  }

  void Admit() {
    absl::Status status = dispatcher_.CheckOpen();
    if (status.ok()) status = dispatcher_.Submit(Lane::kStream, this);
    if (!status.ok()) {
      Finish(dispatcher_.Conclude(method_, series_, start_, status));
    }
  }

 private:
  // A message is freed before the next is parsed, so only the largest counts.
  class MessageSupervisor : public Budget::Supervisor {
   public:
    explicit MessageSupervisor(LaneSupervisor& lane) : lane_(lane) {}
    absl::Status Allow(int64_t work) override { return lane_.Allow(work); }
    absl::Status Grant(int64_t bytes) override {
      return bytes <= largest_
                 ? absl::OkStatus()
                 : lane_.Grant(2 * (bytes - std::exchange(largest_, bytes)));
    }

   private:
    LaneSupervisor& lane_;
    int64_t largest_ = 0;
  };

  void Run() override {
    Begin(reading_);
    StartRead(&incoming_);
    Budget budget(dispatcher_.options().limits, &supervisor_);
    outcome_ = Guarded(
        [&] { return handlers::StreamSelectAndScatter(*this, budget); });
    if (!stalled_) outcome_.Update(Await(writing_));
    CancelPendingWrite();
  }

  void Complete() override {
    Finish(dispatcher_.Conclude(method_, series_, start_, outcome_));
  }

  // A status cannot overtake a write, so a client that has stopped reading is
  // cut off.
  void CancelPendingWrite() {
    std::unique_lock lock(mutex_);
    if (!writing_) return;
    lock.unlock();
    context_.TryCancel();
    lock.lock();
    changed_.wait(lock, [this] { return !writing_; });
  }

  absl::StatusOr<bool> Read(
      v1::StreamSelectAndScatterRequest& request) override {
    MP_RETURN_IF_ERROR(Await(reading_));
    if (ended_) return false;
    grpc::ByteBuffer bytes;
    bytes.Swap(&incoming_);
    Begin(reading_);
    StartRead(&incoming_);
    Budget budget(dispatcher_.options().limits, &message_supervisor_);
    MP_RETURN_IF_ERROR(dispatcher_.Parse(bytes, budget, request));
    return true;
  }

  absl::Status Write(
      const v1::StreamSelectAndScatterResponse& response) override {
    MP_RETURN_IF_ERROR(Await(writing_));
    outgoing_.Clear();
    bool own_buffer;
    if (!grpc::GenericSerialize<grpc::ProtoBufferWriter,
                                v1::StreamSelectAndScatterResponse>(
             response, &outgoing_, &own_buffer)
             .ok()) {
      return absl::InternalError("cannot serialize a result");
    }
    Begin(writing_);
    StartWrite(&outgoing_);
    return absl::OkStatus();
  }

  void Begin(bool& busy) {
    const std::lock_guard lock(mutex_);
    busy = true;
  }

  absl::Status Await(const bool& busy) {
    const double seconds = dispatcher_.options().stream_idle_seconds;
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                           [&] { return !busy; })) {
      stalled_ = true;
      return absl::DeadlineExceededError(
          absl::StrCat("the stream was idle for ", seconds,
                       " s (--stream-idle-timeout); keep sending, and read "
                       "results meanwhile"));
    }
    return broken_ || context_.IsCancelled() ? StatusOfCancelled(context_)
                                             : absl::OkStatus();
  }

  void OnReadDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    reading_ = false;
    ended_ = !ok;
    changed_.notify_one();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    broken_ = !ok;
    changed_.notify_one();
  }

  void OnDone() override { delete this; }

  Dispatcher& dispatcher_;
  const google::protobuf::MethodDescriptor& method_;
  const MethodMetrics& series_;
  const MethodMetrics::Clock::time_point start_;
  grpc::CallbackServerContext& context_;
  MemoryPool::Lease lease_;
  LaneSupervisor supervisor_;
  MessageSupervisor message_supervisor_{supervisor_};
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  bool stalled_ = false;
  absl::Status outcome_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool reading_ = false;
  bool writing_ = false;
  bool ended_ = false;
  bool broken_ = false;
};

}  // namespace

grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* StartStreamCall(
    Dispatcher& dispatcher, const google::protobuf::MethodDescriptor& method,
    const MethodMetrics& series, grpc::CallbackServerContext* context) {
  auto* call = new StreamCall(dispatcher, method, series, *context);
  call->Admit();
  return call;
}

}  // namespace meshplan
