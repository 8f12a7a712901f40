#ifndef MESHPLAN_SERVICE_SIZING_H_
#define MESHPLAN_SERVICE_SIZING_H_

#include "absl/status/status.h"
#include "meshplan/v1/sizing.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status SizeJob(const v1::SizeJobRequest& request, Call& call,
                     v1::SizeJobResponse& response);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_SIZING_H_
