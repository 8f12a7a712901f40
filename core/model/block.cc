#include "core/model/block.h"

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/base/arithmetic.h"
#include "core/model/dim.h"

namespace meshplan::model {

int64_t Parameter::element_count() const {
  int64_t count = 1;
  for (const Dim& dim : dims) count = SaturatingMul(count, dim.size());
  return count;
}

int64_t Block::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters) {
    count = SaturatingAdd(count, parameter.element_count());
  }
  return count;
}

int FindModule(std::span<const std::string> modules, std::string_view name) {
  int index = 0;
  for (const std::string& module : modules) {
    if (name.starts_with(module) &&
        (name.size() == module.size() || name[module.size()] == '.')) {
      break;
    }
    ++index;
  }
  return index;
}

}  // namespace meshplan::model
