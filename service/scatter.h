#ifndef MESHPLAN_SERVICE_SCATTER_H_
#define MESHPLAN_SERVICE_SCATTER_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "meshplan/v1/compute_service.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status SelectAndScatter(const v1::SelectAndScatterRequest& request,
                              Call& call,
                              v1::SelectAndScatterResponse& response);

// The two directions of a stream. Both calls block.
class ScatterChannel {
 public:
  virtual ~ScatterChannel() = default;
  // False after the last message.
  virtual absl::StatusOr<bool> Read(
      v1::StreamSelectAndScatterRequest& request) = 0;
  virtual absl::Status Write(
      const v1::StreamSelectAndScatterResponse& response) = 0;
};

absl::Status StreamSelectAndScatter(ScatterChannel& channel, Budget& budget);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_SCATTER_H_
