#ifndef MESHPLAN_CORE_BASE_BUDGET_H_
#define MESHPLAN_CORE_BASE_BUDGET_H_

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"
#include "core/base/arithmetic.h"
#include "core/base/limits.h"

namespace meshplan {

// Meters the work and memory of one call, and is how a call is stopped. Loops
// report to it, and return its error unchanged:
//
//   MP_RETURN_IF_ERROR(budget.Reserve(count, sizeof(Item)));
//   for (...) MP_RETURN_IF_ERROR(budget.Spend(20));
//
// A step of work is about a nanosecond. Not thread-safe.
class Budget {
 public:
  // Whoever runs the call. An error from it ends the call.
  class Supervisor {
   public:
    virtual ~Supervisor() = default;
    // The call needs at least `work` steps in all.
    virtual absl::Status Allow(int64_t work) = 0;
    // The call will hold `bytes` more, until it releases them or ends.
    virtual absl::Status Grant(int64_t bytes) = 0;
    // The call has freed `bytes` of what it was granted.
    virtual void Release(int64_t /*bytes*/) {}
  };

  // Gives back, when it ends, all that was reserved during its life. It is for
  // the turn of a loop that frees its memory before the next turn. What
  // outlives the scope must be reserved outside it.
  class Scope {
   public:
    explicit Scope(Budget& budget)
        : budget_(budget), reserved_before_(budget.reserved_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { budget_.ReleaseDownTo(reserved_before_); }

   private:
    Budget& budget_;
    const int64_t reserved_before_;
  };

  // Steps between two questions to the supervisor.
  static constexpr int64_t kPollInterval = 20'000;

  explicit Budget(const Limits& limits = {}, Supervisor* supervisor = nullptr)
      : limits_(limits), supervisor_(supervisor), next_poll_(NextPoll()) {}

  const Limits& limits() const { return limits_; }
  int64_t spent() const { return spent_; }
  // Bytes that are reserved and not given back.
  int64_t reserved() const { return reserved_; }

  absl::Status Spend(int64_t work) {
    spent_ = SaturatingAdd(spent_, work);
    return spent_ < next_poll_ ? absl::OkStatus() : Expect(0);
  }

  // Calls `visit(i)` for each i below `count`, and spends once a block: for
  // loops that are long, but too tight to report each turn.
  template <typename Visit>
  absl::Status ForEach(int64_t count, int64_t work_each, const Visit& visit) {
    constexpr int64_t kBlock = 4096;
    for (int64_t begin = 0; begin < count; begin += kBlock) {
      const int64_t end = std::min(begin + kBlock, count);
      if (absl::Status status = Spend(work_each * (end - begin));
          !status.ok()) {
        return status;
      }
      for (int64_t i = begin; i < end; ++i) visit(i);
    }
    return absl::OkStatus();
  }

  // Fails now if `work` more steps would fail later. Spends nothing.
  absl::Status Expect(int64_t work);

  // Call it before allocating by a number that a caller chose.
  absl::Status Reserve(int64_t count, int64_t bytes_each);

 private:
  void ReleaseDownTo(int64_t bytes);

  int64_t NextPoll() const {
    return std::min(SaturatingAdd(spent_, kPollInterval), limits_.work.value);
  }

  Limits limits_;
  Supervisor* supervisor_;
  int64_t spent_ = 0;
  int64_t reserved_ = 0;
  int64_t next_poll_;
};

}  // namespace meshplan

#endif  // MESHPLAN_CORE_BASE_BUDGET_H_
