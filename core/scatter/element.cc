#include "core/scatter/element.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "core/base/text.h"
#include "core/tensor/dtype.h"

namespace meshplan::scatter {
namespace {

static_assert(std::endian::native == std::endian::little,
              "Tensors are little-endian.");

// From here on, a double may stand for either of two integers.
constexpr int64_t kFirstInexact = int64_t{1} << 53;

}  // namespace

absl::StatusOr<ElementType> ElementTypeOf(DType dtype, std::string_view field) {
  if (dtype.name() == "float32") return ElementType::kFloat32;
  if (dtype.name() == "float64") return ElementType::kFloat64;
  if (dtype.name() == "float16") return ElementType::kFloat16;
  if (dtype.name() == "bfloat16") return ElementType::kBFloat16;
  if (dtype.name() == "int32") return ElementType::kInt32;
  if (dtype.name() == "int64") return ElementType::kInt64;
  return InvalidArgument(field,
                         ": select-and-scatter takes float32, float64, "
                         "float16, bfloat16, int32 or int64, not ",
                         dtype.name());
}

absl::StatusOr<std::string> EncodeValues(ElementType type,
                                         std::span<const double> values,
                                         std::string_view field) {
  return VisitElementType(
      type, [&]<typename T>(T) -> absl::StatusOr<std::string> {
        std::string data(values.size() * sizeof(T), '\0');
        for (size_t i = 0; i < values.size(); ++i) {
          const double value = values[i];
          T element;
          if constexpr (std::is_integral_v<T>) {
            const int64_t low = std::max<int64_t>(std::numeric_limits<T>::min(),
                                                  -kFirstInexact);
            const int64_t high =
                std::min<int64_t>(std::numeric_limits<T>::max(), kFirstInexact);
            if (value != std::trunc(value) || value < low || value > high) {
              return InvalidArgument(
                  field, ": ", absl::StrFormat("%.17g", value),
                  " is not an integer from ", low, " to ", high);
            }
            element = static_cast<T>(value);
          } else {
            // By way of float32, as PyTorch rounds to 16 bits.
            element = Narrow<T>(static_cast<Wide<T>>(value));
          }
          std::memcpy(&data[i * sizeof(T)], &element, sizeof(T));
        }
        return data;
      });
}

absl::Status DecodeValues(ElementType type, std::string_view data,
                          std::span<double> values) {
  return VisitElementType(type, [&]<typename T>(T element) {
    for (size_t i = 0; i < values.size(); ++i) {
      hwy::CopyBytes<sizeof(T)>(&data[i * sizeof(T)], &element);
      if constexpr (std::is_same_v<T, int64_t>) {
        if (element > kFirstInexact || element < -kFirstInexact) {
          return InvalidArgument(
              "operand.values: the result holds ", element,
              ", which a double cannot; send the operand as data");
        }
      }
      values[i] = Widen(element);
    }
    return absl::OkStatus();
  });
}

}  // namespace meshplan::scatter
