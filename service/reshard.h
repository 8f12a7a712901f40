#ifndef MESHPLAN_SERVICE_RESHARD_H_
#define MESHPLAN_SERVICE_RESHARD_H_

#include "absl/status/status.h"
#include "meshplan/v1/reshard.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status PlanReshard(const v1::PlanReshardRequest& request, Call& call,
                         v1::PlanReshardResponse& response);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_RESHARD_H_
