#ifndef MESHPLAN_CORE_MODEL_TENSOR_DESCRIPTION_H_
#define MESHPLAN_CORE_MODEL_TENSOR_DESCRIPTION_H_

#include <string_view>

#include "core/model/block.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::model {

// The parameter as the layout core takes it: with its dims' names, and with the
// parts and units that a cut has to respect.
TensorDescription Describe(const Parameter& parameter, std::string_view dtype);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_TENSOR_DESCRIPTION_H_
