#ifndef MESHPLAN_CORE_TRAINING_PRECISION_H_
#define MESHPLAN_CORE_TRAINING_PRECISION_H_

#include <string_view>

namespace meshplan::training {

// The number format of the matrix products.
struct Precision {
  std::string_view name;
  double operand_bytes;  // Of one element of a product's input.
};

inline constexpr Precision kBf16 = {"bf16", 2};

}  // namespace meshplan::training

#endif  // MESHPLAN_CORE_TRAINING_PRECISION_H_
