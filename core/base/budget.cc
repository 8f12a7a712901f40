#include "core/base/budget.h"

#include <cstdint>

#include "absl/status/status.h"
#include "core/base/arithmetic.h"
#include "core/base/status_macros.h"

namespace meshplan {

absl::Status Budget::Expect(int64_t work) {
  const int64_t total = SaturatingAdd(spent_, work);
  MP_RETURN_IF_ERROR(limits_.work.Check("steps of work", total));
  if (supervisor_ != nullptr) MP_RETURN_IF_ERROR(supervisor_->Allow(total));
  next_poll_ = NextPoll();
  return absl::OkStatus();
}

absl::Status Budget::Reserve(int64_t count, int64_t bytes_each) {
  const int64_t bytes = SaturatingMul(count, bytes_each);
  if (supervisor_ != nullptr) MP_RETURN_IF_ERROR(supervisor_->Grant(bytes));
  reserved_ = SaturatingAdd(reserved_, bytes);
  return absl::OkStatus();
}

void Budget::ReleaseDownTo(int64_t bytes) {
  if (supervisor_ != nullptr) supervisor_->Release(reserved_ - bytes);
  reserved_ = bytes;
}

}  // namespace meshplan
