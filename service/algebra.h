#ifndef MESHPLAN_SERVICE_ALGEBRA_H_
#define MESHPLAN_SERVICE_ALGEBRA_H_

#include "absl/status/status.h"
#include "meshplan/v1/algebra.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status ListLayouts(const v1::ListLayoutsRequest& request, Call& call,
                         v1::ListLayoutsResponse& response);
absl::Status CompareLayouts(const v1::CompareLayoutsRequest& request,
                            Call& call, v1::CompareLayoutsResponse& response);
absl::Status ReshapeLayout(const v1::ReshapeLayoutRequest& request, Call& call,
                           v1::ReshapeLayoutResponse& response);
absl::Status UnifyNames(const v1::UnifyNamesRequest& request, Call& call,
                        v1::UnifyNamesResponse& response);
absl::Status ValidateModel(const v1::ValidateModelRequest& request, Call& call,
                           v1::ValidateModelResponse& response);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_ALGEBRA_H_
