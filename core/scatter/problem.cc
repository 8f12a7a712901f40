#include "core/scatter/problem.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/limits.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/scatter/element.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::scatter {
namespace {

absl::Status CheckLength(std::string_view field, size_t length, size_t rank,
                         bool optional) {
  if (length == rank || (optional && length == 0)) return absl::OkStatus();
  return InvalidArgument(field, ": has ", length,
                         " entries, but the operand has ", rank, " dims");
}

absl::StatusOr<WindowDim> MakeDim(const ScatterDescription& description,
                                  int dim) {
  const int64_t size = description.operand.shape[dim];
  const int64_t window = description.window_shape[dim];
  const int64_t stride =
      description.window_strides.empty() ? 1 : description.window_strides[dim];
  const auto [low, high] =
      description.padding.empty() ? Padding() : description.padding[dim];
  if (window < 1) {
    return InvalidArgument(Indexed("window_shape", dim), ": ", window,
                           " must be at least 1");
  }
  if (stride < 1) {
    return InvalidArgument(Indexed("window_strides", dim), ": ", stride,
                           " must be at least 1");
  }
  if (low < 0 || high < 0) {
    return InvalidArgument(Indexed("padding", dim), ": low ", low, " and high ",
                           high, " must not be negative");
  }
  const int64_t padded = SaturatingAdd(size, SaturatingAdd(low, high));
  if (padded == kMaxInt64) {
    return InvalidArgument(Indexed("padding", dim), ": ", low, " + ", size,
                           " + ", high, " overflows 64 bits");
  }
  return WindowDim{size, window, stride, low,
                   padded < window ? 0 : (padded - window) / stride + 1};
}

}  // namespace

absl::StatusOr<ScatterProblem> ScatterProblem::Create(
    const ScatterDescription& description, const Limits& limits) {
  const size_t rank = description.operand.shape.size();
  MP_RETURN_IF_ERROR(limits.rank.Check("operand.shape", rank));
  MP_RETURN_IF_ERROR(
      limits.rank.Check("source.shape", description.source.shape.size()));
  MP_ASSIGN_OR_RETURN(TensorType operand,
                      TensorType::Create(description.operand, "operand."));
  MP_ASSIGN_OR_RETURN(TensorType source,
                      TensorType::Create(description.source, "source."));
  if (operand.dtype() != source.dtype()) {
    return InvalidArgument("source.dtype: ", source.dtype().name(),
                           " differs from the operand's ",
                           operand.dtype().name());
  }
  ScatterProblem problem(std::move(operand), std::move(source));
  MP_ASSIGN_OR_RETURN(problem.element_type_,
                      ElementTypeOf(problem.operand_.dtype(), "operand.dtype"));

  MP_RETURN_IF_ERROR(CheckLength("window_shape",
                                 description.window_shape.size(), rank, false));
  MP_RETURN_IF_ERROR(CheckLength(
      "window_strides", description.window_strides.size(), rank, true));
  MP_RETURN_IF_ERROR(
      CheckLength("padding", description.padding.size(), rank, true));
  Shape windows;
  for (size_t dim = 0; dim < rank; ++dim) {
    MP_ASSIGN_OR_RETURN(problem.dims_.emplace_back(),
                        MakeDim(description, dim));
    windows.push_back(problem.dims_.back().count);
  }
  if (windows != problem.source_.shape()) {
    return InvalidArgument(
        "source.shape: is ", FormatList(problem.source_.shape()),
        ", but must be ", FormatList(windows), ", one element per window");
  }

  if (description.scatter == Scatter::kMul && !description.init_value) {
    return InvalidArgument(
        "init_value: SCATTER_MUL needs one, usually 1; from 0 every product "
        "would be 0");
  }
  const double init_value = description.init_value.value_or(0);
  MP_ASSIGN_OR_RETURN(
      const std::string element,
      EncodeValues(problem.element_type_, {&init_value, 1}, "init_value"));
  MP_RETURN_IF_ERROR(
      DecodeValues(problem.element_type_, element, {&problem.init_value_, 1}));
  problem.select_ = description.select;
  problem.scatter_ = description.scatter;
  return problem;
}

}  // namespace meshplan::scatter
