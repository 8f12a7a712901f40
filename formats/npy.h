#ifndef MESHPLAN_FORMATS_NPY_H_
#define MESHPLAN_FORMATS_NPY_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {

struct NpyArray {
  TensorType type;
  std::string_view data;  // Row-major and little-endian.
  // Holds `data` if the file has it in another order.
  std::shared_ptr<const std::string> converted = nullptr;
};

// Reads a whole .npy file, of version 1 to 3. NumPy saves bfloat16 as two bytes
// without a type, so `raw_dtype` says what such elements are.
absl::StatusOr<NpyArray> ParseNpy(std::string_view file,
                                  std::string_view raw_dtype);

// What numpy.save writes before the data.
std::string NpyHeader(const TensorType& type);

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_NPY_H_
