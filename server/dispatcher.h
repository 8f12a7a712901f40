#ifndef MESHPLAN_SERVER_DISPATCHER_H_
#define MESHPLAN_SERVER_DISPATCHER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "core/base/budget.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/descriptor.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "server/admission/memory_pool.h"
#include "server/admission/work_queue.h"
#include "server/metrics.h"
#include "server/options.h"

namespace meshplan {

// Where a call runs. A unary call starts in the first lane that its length
// allows. If it outgrows that lane it moves to a heavier one, and starts again
// if it has to wait there. So no method has to predict its cost, and heavy
// calls never stand before light ones.
enum class Lane { kInline, kLight, kMedium, kHeavy, kStream };

// The lanes and memory that all calls share.
class Dispatcher {
 public:
  Dispatcher(const ServerOptions& options, Metrics& metrics);

  const ServerOptions& options() const { return options_; }
  MemoryPool& memory() { return memory_; }

  static Lane FirstLaneFor(int64_t request_bytes);

  // Counts the refusal, and gives `status` back.
  absl::Status Refuse(Refusal refusal, absl::Status status);
  absl::Status Submit(Lane lane, WorkQueue::Task* task);
  // For unary calls; see WorkQueue.
  bool TryAdvance(Lane lane, WorkQueue::Task* task);
  bool Withdraw(WorkQueue::Task* task) { return unary_.Withdraw(task); }

  // UNAVAILABLE once the server drains.
  absl::Status CheckOpen();
  void Close() { closed_ = true; }

  // Counts the calls that outlive gRPC's callback, which a drain waits for.
  std::atomic<int>& pending_calls() { return pending_calls_; }

  // Checks and parses a request. Its memory goes to `budget`.
  absl::Status Parse(grpc::ByteBuffer& bytes, Budget& budget,
                     google::protobuf::Message& request);

  // Records the end of a call, and gives its status for gRPC.
  grpc::Status Conclude(const google::protobuf::MethodDescriptor& method,
                        const MethodMetrics& series,
                        MethodMetrics::Clock::time_point start,
                        const absl::Status& status);

 private:
  // The queue that has `lane`, and the lane's number in it.
  std::pair<WorkQueue*, int> Find(Lane lane);

  const ServerOptions& options_;
  Metrics& metrics_;
  MemoryPool memory_;
  std::atomic<bool> closed_ = false;
  std::atomic<int> pending_calls_ = 0;
  WorkQueue unary_;
  WorkQueue streams_;
};

// Holds one run of a handler to its lane, its deadline and the memory pool.
class LaneSupervisor : public Budget::Supervisor {
 public:
  // `lease` and `task` are null in the inline lane, whose calls are too small
  // to count. Only a task that is running can change its lane.
  LaneSupervisor(Dispatcher& dispatcher, Lane lane,
                 const grpc::CallbackServerContext& context,
                 MemoryPool::Lease* lease = nullptr,
                 WorkQueue::Task* task = nullptr);

  absl::Status Allow(int64_t work) override;
  absl::Status Grant(int64_t bytes) override;
  void Release(int64_t bytes) override;

  // The lane that the call has come to need.
  Lane lane() const { return lane_; }
  // The run was stopped so that it can start again in that lane.
  bool outgrown() const { return outgrown_; }

 private:
  absl::Status MoveTo(Lane lane);
  absl::Status Hold(int64_t bytes);

  Dispatcher& dispatcher_;
  Lane lane_;
  const grpc::CallbackServerContext& context_;
  MemoryPool::Lease* const lease_;
  WorkQueue::Task* const task_;
  // What the call held before this run, for its request.
  const int64_t least_lease_;
  int64_t granted_ = 0;
  bool outgrown_ = false;
};

// DEADLINE_EXCEEDED or CANCELLED, for a call that has ended early.
absl::Status StatusOfCancelled(const grpc::CallbackServerContext& context);

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_DISPATCHER_H_
