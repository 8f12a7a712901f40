#ifndef MESHPLAN_CORE_TENSOR_TENSOR_TYPE_H_
#define MESHPLAN_CORE_TENSOR_TENSOR_TYPE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/violations.h"
#include "core/tensor/dtype.h"

namespace meshplan {

using Shape = std::vector<int64_t>;

// A block of a tensor: one range of indices per dim.
using Box = std::vector<Range>;

// For a box inside a valid tensor, which rules out overflow.
inline int64_t Volume(const Box& box) {
  int64_t volume = 1;
  for (const Range& range : box) volume *= range.size();
  return volume;
}

// One part of a packed dim, which is cut on its own and only in whole units. A
// fused QKV weight with 32, 8 and 8 heads of 128 has
//
//   {{0, 4096, 128}, {0, 1024, 128}, {0, 1024, 128}}
struct DimPart {
  int dim = 0;
  int64_t size = 0;
  int64_t unit = 1;

  int64_t unit_count() const { return size / unit; }
  auto operator<=>(const DimPart&) const = default;
};

// A tensor as a caller gives it, not yet checked.
struct TensorDescription {
  Shape shape;
  std::string dtype = {};
  std::vector<std::string> dim_names = {};
  // A dim's parts are in order and add up to its size. Most dims have none.
  std::vector<DimPart> parts = {};
};

// One tensor of a model.
struct NamedTensor {
  std::string name;
  TensorDescription type;
  bool trained = true;
};

// A tensor's shape, dtype, dim names and parts. The bytes of any box of it fit
// in 64 bits.
class TensorType {
 public:
  // Adds every fault to `violations`, and gives a type if there is none.
  static std::optional<TensorType> Check(const TensorDescription& description,
                                         Violations& violations);

  // The same, with faults as INVALID_ARGUMENT and `prefix` before their fields.
  static absl::StatusOr<TensorType> Create(const TensorDescription& description,
                                           std::string_view prefix = "");

  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.size(); }
  DType dtype() const { return dtype_; }
  // Empty, or one per dim.
  const std::vector<std::string>& dim_names() const { return dim_names_; }
  // By dim, without empty parts and those that say nothing.
  const std::vector<DimPart>& parts() const { return parts_; }
  std::span<const DimPart> PartsOf(int dim) const;
  TensorDescription Description() const;
  int64_t element_count() const { return SaturatingProduct(shape_); }
  int64_t bytes() const { return element_count() * dtype_.bytes(); }

 private:
  TensorType(const TensorDescription& description, DType dtype);

  Shape shape_;
  DType dtype_;
  std::vector<std::string> dim_names_;
  std::vector<DimPart> parts_;
};

}  // namespace meshplan

#endif  // MESHPLAN_CORE_TENSOR_TENSOR_TYPE_H_
