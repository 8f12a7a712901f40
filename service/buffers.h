#ifndef MESHPLAN_SERVICE_BUFFERS_H_
#define MESHPLAN_SERVICE_BUFFERS_H_

#include "absl/status/status.h"
#include "meshplan/v1/buffers.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status DistributeBuffers(const v1::DistributeBuffersRequest& request,
                               Call& call,
                               v1::DistributeBuffersResponse& response);
absl::Status PartitionTensors(const v1::PartitionTensorsRequest& request,
                              Call& call,
                              v1::PartitionTensorsResponse& response);
absl::Status AssignBlocks(const v1::AssignBlocksRequest& request, Call& call,
                          v1::AssignBlocksResponse& response);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_BUFFERS_H_
