#ifndef MESHPLAN_CORE_FRAMEWORKS_MEGATRON_MODEL_ARGUMENTS_H_
#define MESHPLAN_CORE_FRAMEWORKS_MEGATRON_MODEL_ARGUMENTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/training/job.h"

namespace meshplan::frameworks::megatron {

// The flags with which pretrain_gpt.py computes the same function as the job's
// model. Where no flags do, the status says why.
absl::StatusOr<std::vector<std::string>> ModelArguments(
    const training::Job& job);

}  // namespace meshplan::frameworks::megatron

#endif  // MESHPLAN_CORE_FRAMEWORKS_MEGATRON_MODEL_ARGUMENTS_H_
