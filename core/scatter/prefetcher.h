#ifndef MESHPLAN_CORE_SCATTER_PREFETCHER_H_
#define MESHPLAN_CORE_SCATTER_PREFETCHER_H_

#include <algorithm>
#include <cstdint>

namespace meshplan::scatter {

// Fetches the operand's next cache lines, one a step, from inside the loops
// that do not read it. Otherwise memory would idle while they run.
class Prefetcher {
 public:
  // The `bytes` after `reached` are wanted next, as far as they lie before
  // `end`.
  void Cover(const void* reached, int64_t bytes, const void* end) {
    next_ = std::max(next_, reinterpret_cast<uintptr_t>(reached));
    end_ = std::min(reinterpret_cast<uintptr_t>(reached) + bytes,
                    reinterpret_cast<uintptr_t>(end));
  }

  void Step() {
    if (next_ >= end_) return;
    Fetch(next_);
    next_ += 64;
  }

  // Any address will do: a prefetch never faults.
  static void Fetch(uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 3);
  }

 private:
  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace meshplan::scatter

#endif  // MESHPLAN_CORE_SCATTER_PREFETCHER_H_
