#include "core/tensor/tensor_type.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/tensor/dim_names.h"
#include "core/tensor/dtype.h"

namespace meshplan {
namespace {

void CheckParts(const TensorDescription& tensor, Violations& violations) {
  std::map<int, int64_t> totals;
  for (size_t i = 0; i < tensor.parts.size(); ++i) {
    const auto [dim, size, unit] = tensor.parts[i];
    // Later sums would only repeat the fault.
    if (dim < 0 || dim >= std::ssize(tensor.shape)) {
      return violations.Add("BAD_PART", Indexed("parts", i), "shape ",
                            FormatList(tensor.shape), " has no dim ", dim);
    }
    if (size < 0 || unit < 1 || size % unit != 0) {
      return violations.Add("BAD_PART", Indexed("parts", i), "size ", size,
                            " is not a whole number of units of ", unit);
    }
    totals[dim] = SaturatingAdd(totals[dim], size);
  }
  for (const auto [dim, total] : totals) {
    if (total == tensor.shape[dim]) continue;
    violations.Add("BAD_PART", "parts", "the parts of ",
                   DescribeDim(dim, tensor.dim_names), " add up to ", total,
                   ", but its size is ", tensor.shape[dim]);
  }
}

}  // namespace

TensorType::TensorType(const TensorDescription& description, DType dtype)
    : shape_(description.shape),
      dtype_(dtype),
      dim_names_(description.dim_names),
      parts_(description.parts) {
  if (parts_.empty()) return;
  std::erase_if(parts_, [&](const DimPart& part) {
    return part.size == 0 || (part.size == shape_[part.dim] && part.unit == 1);
  });
  std::ranges::stable_sort(parts_, {}, &DimPart::dim);
}

std::span<const DimPart> TensorType::PartsOf(int dim) const {
  return std::ranges::equal_range(parts_, dim, {}, &DimPart::dim);
}

TensorDescription TensorType::Description() const {
  return {shape_, std::string(dtype_.name()), dim_names_, parts_};
}

std::optional<TensorType> TensorType::Check(
    const TensorDescription& description, Violations& violations) {
  const auto& [shape, dtype_text, dim_names, parts] = description;
  const size_t earlier = violations.size();
  const absl::StatusOr<DType> dtype = DType::Parse(dtype_text);
  if (!dtype.ok()) {
    violations.Add("BAD_DTYPE", "dtype", dtype.status().message());
  }
  // Zeros are left out, so that an empty tensor's strides fit too.
  std::optional<int64_t> bytes = dtype.ok() ? dtype->bytes() : 1;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] < 0) {
      violations.Add("BAD_DIM_SIZE", Indexed("shape", dim), "size ", shape[dim],
                     " in shape ", FormatList(shape), " is negative");
    } else if (shape[dim] > 0 && bytes) {
      bytes = CheckedMul(*bytes, shape[dim]);
    }
  }
  if (!bytes) {
    violations.Add("OVERFLOW", "shape", "the bytes of shape ",
                   FormatList(shape), " overflow 64 bits");
  }
  if (!dim_names.empty() && dim_names.size() != shape.size()) {
    violations.Add("RANK_MISMATCH", "dim_names", "dim_names has ",
                   dim_names.size(), " names for ", shape.size(),
                   " dims; give one per dim ('*' for no name), or none");
  }
  CheckDimNames(dim_names, "dim_names", violations);
  if (!parts.empty()) CheckParts(description, violations);
  if (violations.size() > earlier) return std::nullopt;
  return TensorType(description, *dtype);
}

absl::StatusOr<TensorType> TensorType::Create(
    const TensorDescription& description, std::string_view prefix) {
  Violations violations;
  std::optional<TensorType> type = Check(description, violations);
  if (!type) return violations.ToStatus(prefix);
  return *std::move(type);
}

}  // namespace meshplan
