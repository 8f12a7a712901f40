#ifndef MESHPLAN_SERVICE_REPLAN_H_
#define MESHPLAN_SERVICE_REPLAN_H_

#include "absl/status/status.h"
#include "meshplan/v1/placement.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status ReplanJob(const v1::ReplanJobRequest& request, Call& call,
                       v1::ReplanJobResponse& response);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_REPLAN_H_
