#ifndef MESHPLAN_CORE_TRAINING_OPTIMIZER_H_
#define MESHPLAN_CORE_TRAINING_OPTIMIZER_H_

#include <span>
#include <string_view>

namespace meshplan::training {

// An optimizer is the state that it keeps beside each parameter.
struct Optimizer {
  std::string_view name;
  // PyTorch's names for its tensors, each of the parameter's shape.
  std::span<const std::string_view> moments;
};

inline constexpr std::string_view kAdamMoments[] = {"exp_avg", "exp_avg_sq"};
inline constexpr Optimizer kAdam = {"Adam", kAdamMoments};

}  // namespace meshplan::training

#endif  // MESHPLAN_CORE_TRAINING_OPTIMIZER_H_
