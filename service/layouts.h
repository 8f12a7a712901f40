#ifndef MESHPLAN_SERVICE_LAYOUTS_H_
#define MESHPLAN_SERVICE_LAYOUTS_H_

#include "absl/status/status.h"
#include "meshplan/v1/layouts.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status ValidateLayout(const v1::ValidateLayoutRequest& request,
                            Call& call, v1::ValidateLayoutResponse& response);
absl::Status ListGroups(const v1::ListGroupsRequest& request, Call& call,
                        v1::ListGroupsResponse& response);
absl::Status ListReplicas(const v1::ListReplicasRequest& request, Call& call,
                          v1::ListReplicasResponse& response);
absl::Status ListShards(const v1::ListShardsRequest& request, Call& call,
                        v1::ListShardsResponse& response);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_LAYOUTS_H_
