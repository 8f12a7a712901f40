#ifndef MESHPLAN_CORE_FRAMEWORKS_TRANSFORMERS_TRANSFORMERS_H_
#define MESHPLAN_CORE_FRAMEWORKS_TRANSFORMERS_TRANSFORMERS_H_

#include <span>

#include "core/training/framework.h"

namespace meshplan::frameworks::transformers {

// A transformers model alone, or under DDP or FSDP2.
std::span<const training::Framework* const> Releases();

}  // namespace meshplan::frameworks::transformers

#endif  // MESHPLAN_CORE_FRAMEWORKS_TRANSFORMERS_TRANSFORMERS_H_
