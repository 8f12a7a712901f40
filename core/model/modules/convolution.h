#ifndef MESHPLAN_CORE_MODEL_MODULES_CONVOLUTION_H_
#define MESHPLAN_CORE_MODEL_MODULES_CONVOLUTION_H_

#include <string_view>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/op.h"

namespace meshplan::model {

// The module `name`: a causal convolution of each of x's channels.
Value Convolve(BlockBuilder b, std::string_view name, Value x,
               const Convolution& convolution, bool bias);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_CONVOLUTION_H_
