#include "core/model/modules/convolution.h"

#include <string_view>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {

Value Convolve(BlockBuilder b, std::string_view name, Value x,
               const Convolution& convolution, bool bias) {
  const Dim channels = b.FeaturesOf(x);
  const Value y = b.Append(convolution, {x}, channels);
  b.In(name).Own("weight",
                 {channels, Dim(), {DimName::kOther, convolution.taps}});
  if (bias) b.In(name).Own("bias", {channels});
  return y;
}

}  // namespace meshplan::model
