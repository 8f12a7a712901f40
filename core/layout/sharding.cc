#include "core/layout/sharding.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/base/arithmetic.h"

namespace meshplan {
namespace {

constexpr std::array<std::string_view, 5> kReductionNames = {
    "sum", "avg", "max", "min", "product"};

}  // namespace

std::string_view NameOf(Reduction reduction) {
  return kReductionNames[static_cast<int>(reduction)];
}

std::optional<Reduction> FindReduction(std::string_view name) {
  const auto* found = std::ranges::find(kReductionNames, name);
  if (found == kReductionNames.end()) return std::nullopt;
  return static_cast<Reduction>(found - kReductionNames.begin());
}

Cut Cut::OfSizes(std::span<const int64_t> sizes) {
  Cut cut = {.bounds = {0}};
  for (const int64_t size : sizes) {
    cut.bounds.push_back(SaturatingAdd(cut.bounds.back(), size));
  }
  return cut;
}

std::vector<int64_t> Cut::Sizes() const {
  std::vector<int64_t> sizes;
  for (size_t i = 1; i < bounds.size(); ++i) {
    sizes.push_back(bounds[i] - bounds[i - 1]);
  }
  return sizes;
}

}  // namespace meshplan
