#ifndef MESHPLAN_CORE_FRAMEWORKS_MEGATRON_MEGATRON_H_
#define MESHPLAN_CORE_FRAMEWORKS_MEGATRON_MEGATRON_H_

#include <span>

#include "core/training/framework.h"

namespace meshplan::frameworks::megatron {

// Megatron-LM's pretrain_gpt.py, on Transformer Engine.
std::span<const training::Framework* const> Releases();

}  // namespace meshplan::frameworks::megatron

#endif  // MESHPLAN_CORE_FRAMEWORKS_MEGATRON_MEGATRON_H_
