#ifndef MESHPLAN_SERVICE_TRANSFER_H_
#define MESHPLAN_SERVICE_TRANSFER_H_

#include "absl/status/status.h"
#include "meshplan/v1/transfer.pb.h"
#include "service/call.h"

namespace meshplan::handlers {

absl::Status PlanTransfer(const v1::PlanTransferRequest& request, Call& call,
                          v1::PlanTransferResponse& response);
absl::Status OrderDevices(const v1::OrderDevicesRequest& request, Call& call,
                          v1::OrderDevicesResponse& response);

}  // namespace meshplan::handlers

#endif  // MESHPLAN_SERVICE_TRANSFER_H_
