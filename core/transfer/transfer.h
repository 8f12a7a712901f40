#ifndef MESHPLAN_CORE_TRANSFER_TRANSFER_H_
#define MESHPLAN_CORE_TRANSFER_TRANSFER_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/tensor/tensor_type.h"
#include "core/transfer/problem.h"
#include "core/transfer/senders.h"

namespace meshplan::transfer {

// A box that a target device lacks.
struct Transfer {
  int32_t tensor;
  std::optional<int64_t> from_device_id;  // None: no live device holds it.
  int64_t to_device_id;
  Box box;
};

struct DeviceTotal {
  int64_t device_id = 0;
  int64_t bytes = 0;
};

struct TransferTotals {
  int64_t moved_bytes = 0;
  int64_t kept_bytes = 0;
  int64_t missing_bytes = 0;
  DeviceTotal busiest_sender;
  DeviceTotal busiest_receiver;
};

// Gives each target device exactly what it lacks, once, from a live holder. The
// list of transfers is never stored: any part of it is made when asked for.
//
//   TransferPlan::Create({.tensors = moves, .lost_device_ids = lost},
//   budget)->totals();
class TransferPlan {
 public:
  struct Listing {
    std::vector<Transfer> transfers;
    int64_t total_count = 0;
  };

  static absl::StatusOr<TransferPlan> Create(
      const TransferDescription& description, Budget& budget);

  const TransferTotals& totals() const { return totals_; }

  // A window of the whole list, or of one device's sends and receives.
  absl::StatusOr<Listing> List(Range window, std::optional<int64_t> device_id,
                               Budget& budget) const;

 private:
  class Surveyor;
  class Lister;

  explicit TransferPlan(TransferProblem problem)
      : problem_(std::move(problem)) {}

  TransferProblem problem_;
  std::vector<Demand> demands_;  // By kind, then tile.
  Senders senders_;
  std::vector<int64_t> list_ends_;  // Per kind, in the whole list.
  TransferTotals totals_;
};

}  // namespace meshplan::transfer

#endif  // MESHPLAN_CORE_TRANSFER_TRANSFER_H_
