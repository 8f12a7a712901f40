#include "core/model/tensor_description.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::model {

TensorDescription Describe(const Parameter& parameter, std::string_view dtype) {
  TensorDescription tensor = {{}, std::string(dtype)};
  for (const Dim& dim : parameter.dims) {
    const int index = tensor.shape.size();
    tensor.shape.push_back(dim.size());
    // A tensor's names are distinct, so a repeated one is the wildcard.
    const bool repeated =
        std::ranges::count(tensor.dim_names, NameOf(dim.name())) > 0;
    tensor.dim_names.emplace_back(
        NameOf(repeated ? DimName::kOther : dim.name()));
    if (dim.size() == 0 || (dim.parts().size() == 1 && dim.unit() == 1)) {
      continue;
    }
    for (const Dim::Part& part : dim.parts()) {
      if (part.count * part.unit == 0) continue;
      tensor.parts.push_back({index, part.count * part.unit, part.unit});
    }
  }
  return tensor;
}

}  // namespace meshplan::model
