#ifndef MESHPLAN_SERVICE_JOBS_H_
#define MESHPLAN_SERVICE_JOBS_H_

#include "absl/status/status.h"
#include "meshplan/v1/jobs.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status EstimateJob(const v1::EstimateJobRequest& request, Call& call,
                         v1::EstimateJobResponse& response);
absl::Status PlanJob(const v1::PlanJobRequest& request, Call& call,
                     v1::PlanJobResponse& response);
absl::Status ListTensors(const v1::ListTensorsRequest& request, Call& call,
                         v1::ListTensorsResponse& response);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_JOBS_H_
