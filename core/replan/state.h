#ifndef MESHPLAN_CORE_REPLAN_STATE_H_
#define MESHPLAN_CORE_REPLAN_STATE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"
#include "core/training/job.h"

namespace meshplan::replan {

// What must outlive a change of layout. Gradients need not: it happens between
// steps.
enum class StateKind { kWeights, kOptimizer };

// Tensors of one parameter that have one type and one layout.
struct StateTensor {
  std::vector<std::string> names;
  Layout layout;
};

// Where the state of each parameter and adapter lives, in parameter order. Slot
// i runs on node `nodes[i]`, whose device ids start at `nodes[i]` x
// devices_per_node.
//
// ZeRO is taken to cut each tensor's rows, as FSDP does. Megatron-LM and
// Nanotron cut flat buffers, so a device holds as many bytes, but of other
// elements.
absl::StatusOr<std::vector<StateTensor>> LayOutState(
    const training::Job& job, std::span<const int64_t> nodes, StateKind kind,
    Budget& budget);

}  // namespace meshplan::replan

#endif  // MESHPLAN_CORE_REPLAN_STATE_H_
