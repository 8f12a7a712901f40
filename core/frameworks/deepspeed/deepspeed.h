#ifndef MESHPLAN_CORE_FRAMEWORKS_DEEPSPEED_DEEPSPEED_H_
#define MESHPLAN_CORE_FRAMEWORKS_DEEPSPEED_DEEPSPEED_H_

#include <span>

#include "core/training/framework.h"

namespace meshplan::frameworks::deepspeed {

// A transformers model under the Trainer and DeepSpeed's ZeRO.
std::span<const training::Framework* const> Releases();

}  // namespace meshplan::frameworks::deepspeed

#endif  // MESHPLAN_CORE_FRAMEWORKS_DEEPSPEED_DEEPSPEED_H_
