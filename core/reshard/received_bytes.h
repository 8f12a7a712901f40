#ifndef MESHPLAN_CORE_RESHARD_RECEIVED_BYTES_H_
#define MESHPLAN_CORE_RESHARD_RECEIVED_BYTES_H_

#include <algorithm>
#include <cstdint>

#include "core/base/arithmetic.h"
#include "core/reshard/route.h"

namespace meshplan::reshard {

// A sum of received bytes, exact because each group's size divides the device
// count.
class ReceivedBytes {
 public:
  explicit ReceivedBytes(int64_t devices) : devices_(devices) {}

  void Add(StepKind kind, int64_t k, int64_t local_bytes) {
    if (kind == StepKind::kSlice) return;
    const Int128 times =
        kind == StepKind::kPermute
            ? 1
            : Int128{k - 1} * (kind == StepKind::kAllReduce ? 2 : 1);
    const int64_t over =
        kind == StepKind::kPermute || kind == StepKind::kAllGather ? 1 : k;
    whole_ = std::min<Int128>(whole_ + times * local_bytes / over, kMaxInt64);
    fraction_ += times * local_bytes % over * (devices_ / over);
  }

  int64_t RoundedUp() const {
    return std::min<Int128>(whole_ + (fraction_ + devices_ - 1) / devices_,
                            kMaxInt64);
  }

 private:
  int64_t devices_;
  Int128 whole_ = 0;
  Int128 fraction_ = 0;
};

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_RECEIVED_BYTES_H_
