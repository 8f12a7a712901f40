#ifndef MESHPLAN_SERVICE_PLACE_H_
#define MESHPLAN_SERVICE_PLACE_H_

#include "absl/status/status.h"
#include "meshplan/v1/placement.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status PlaceJob(const v1::PlaceJobRequest& request, Call& call,
                      v1::PlaceJobResponse& response);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_PLACE_H_
