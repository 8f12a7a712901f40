#include "core/model/dim.h"

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "core/base/arithmetic.h"

namespace meshplan::model {

std::string_view NameOf(DimName name) {
  constexpr std::string_view kNames[] = {
      "vocab",  "position", "embed",  "heads",  "kv_heads", "head_dim",
      "latent", "mlp",      "router", "expert", "label",    "*"};
  return kNames[static_cast<int>(name)];
}

bool IsTensorParallel(DimName name) {
  return name == DimName::kVocab || name == DimName::kHeads ||
         name == DimName::kKvHeads || name == DimName::kMlp;
}

Dim::Dim(DimName name, int64_t count, int64_t unit)
    : parts_({{name, count, unit}}), size_(SaturatingMul(count, unit)) {}

Dim Dim::Pack(std::initializer_list<Dim> dims) {
  Dim packed = *dims.begin();
  for (const Dim* dim = dims.begin() + 1; dim != dims.end(); ++dim) {
    packed.parts_.insert(packed.parts_.end(), dim->parts_.begin(),
                         dim->parts_.end());
    packed.size_ = SaturatingAdd(packed.size_, dim->size_);
  }
  return packed;
}

}  // namespace meshplan::model
