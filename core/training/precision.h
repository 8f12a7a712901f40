#ifndef MESHPLAN_CORE_TRAINING_PRECISION_H_
#define MESHPLAN_CORE_TRAINING_PRECISION_H_

#include <string_view>

namespace meshplan::training {

// The number format of the layers' matrix products. In the API's order.
enum class Precision { kBf16, kFp16, kFp8, kMxfp8, kNvfp4 };

struct PrecisionFormat {
  std::string_view name;
  // Of one element of a product's operand, with its share of the scales: one
  // byte for 32 elements in MXFP8, and for 16 in NVFP4.
  double operand_bytes;
  int bits;
  bool block_scaled;
};

constexpr PrecisionFormat FormatOf(Precision precision) {
  constexpr PrecisionFormat kFormats[] = {{"bf16", 2, 16, false},
                                          {"fp16", 2, 16, false},
                                          {"fp8", 1, 8, false},
                                          {"MXFP8", 1 + 1.0 / 32, 8, true},
                                          {"NVFP4", 0.5 + 1.0 / 16, 4, true}};
  return kFormats[static_cast<int>(precision)];
}

}  // namespace meshplan::training

#endif  // MESHPLAN_CORE_TRAINING_PRECISION_H_
