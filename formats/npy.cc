#include "formats/npy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// The text after 'key': in the header's Python dict.
std::string_view After(std::string_view header, std::string_view key) {
  const size_t colon =
      header.find(':', std::min(header.find(key), header.size()));
  return colon == std::string_view::npos
             ? ""
             : absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

absl::StatusOr<Shape> ReadShape(std::string_view text) {
  absl::Status damaged =
      InvalidArgument("the .npy header has no shape that can be read");
  if (!absl::ConsumePrefix(&text, "(") ||
      text.find(')') == std::string_view::npos) {
    return damaged;
  }
  Shape shape;
  for (std::string_view size : absl::StrSplit(text.substr(0, text.find(')')),
                                              ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"),
                          &shape.emplace_back())) {
      return damaged;
    }
  }
  return shape;
}

// Of either byte order.
absl::StatusOr<std::string> ReadDtype(std::string_view text,
                                      std::string_view raw_dtype) {
  if (!text.starts_with('\'') && !text.starts_with('"')) {
    return InvalidArgument(
        "the array has no plain dtype; save one array of numbers");
  }
  std::string code(text.substr(1, text.find(text[0], 1) - 1));
  if (code.starts_with('>')) code[0] = '<';
  if (!code.ends_with("V2")) return code.empty() ? "none" : code;
  if (raw_dtype.empty()) {
    return InvalidArgument(
        "the array has 2-byte elements of no dtype; if they are bfloat16, give "
        "--dtype bfloat16");
  }
  return std::string(raw_dtype);
}

// The first dim is contiguous in `data` and the last in the result, so those
// two are copied in bands of rows, which use every cache line that they touch.
std::string ToRowMajor(std::string_view data, const Shape& shape,
                       int64_t width) {
  constexpr int64_t kBand = 32;
  const int64_t rows = shape.front();
  const int64_t columns = shape.back();
  const int64_t planes = std::ssize(data) / width / rows / columns;
  std::string result(data.size(), 0);
  for (int64_t from_plane = 0; from_plane < planes; ++from_plane) {
    int64_t to_plane = 0;
    int64_t rest = from_plane;
    for (size_t dim = 1; dim + 1 < shape.size(); ++dim) {
      to_plane = to_plane * shape[dim] + rest % shape[dim];
      rest /= shape[dim];
    }
    for (int64_t top = 0; top < rows; top += kBand) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = top; row < std::min(top + kBand, rows); ++row) {
          std::memcpy(
              &result[((row * planes + to_plane) * columns + column) * width],
              &data[((column * planes + from_plane) * rows + row) * width],
              width);
        }
      }
    }
  }
  return result;
}

}  // namespace

absl::StatusOr<NpyArray> ParseNpy(std::string_view file,
                                  std::string_view raw_dtype) {
  if (file.starts_with("PK")) {
    return InvalidArgument(
        "is a zip archive, such as .npz or .pt; save the array with "
        "numpy.save");
  }
  if (!absl::ConsumePrefix(&file, kMagic) || file.size() < 6) {
    return InvalidArgument("is not a .npy file");
  }
  if (file[0] < 1 || file[0] > 3) {
    return InvalidArgument("has .npy version ", int{file[0]},
                           "; 1 to 3 are known");
  }
  const size_t length_bytes = file[0] == 1 ? 2 : 4;
  size_t length = 0;
  for (size_t i = length_bytes; i-- > 0;) {
    length = length << 8 | static_cast<uint8_t>(file[2 + i]);
  }
  file.remove_prefix(2 + length_bytes);
  if (length > file.size()) {
    return InvalidArgument("is cut short inside its header");
  }
  const std::string_view header = file.substr(0, length);
  file.remove_prefix(length);

  MP_ASSIGN_OR_RETURN(const Shape shape, ReadShape(After(header, "shape")));
  MP_ASSIGN_OR_RETURN(const std::string dtype,
                      ReadDtype(After(header, "descr"), raw_dtype));
  MP_ASSIGN_OR_RETURN(const TensorType type,
                      TensorType::Create({shape, dtype}));
  const std::string_view order = After(header, "fortran_order");
  if (!order.starts_with("False") && !order.starts_with("True")) {
    return InvalidArgument(
        "the .npy header has no fortran_order that can be read");
  }
  if (std::ssize(file) != type.bytes()) {
    return InvalidArgument("has ", file.size(), " bytes of data, but ",
                           type.dtype().name(), " ", FormatList(shape),
                           " needs ", type.bytes());
  }
  Shape long_dims;
  std::ranges::copy_if(shape, std::back_inserter(long_dims),
                       [](int64_t size) { return size > 1; });
  const bool transposed = order.starts_with("True") && long_dims.size() > 1;
  const bool big_endian = After(header, "descr")[1] == '>';
  if (file.empty() || !(transposed || big_endian)) return NpyArray{type, file};
  const int64_t width = type.dtype().bytes();
  const auto data = std::make_shared<std::string>(
      transposed ? ToRowMajor(file, long_dims, width) : std::string(file));
  if (big_endian) {
    const int64_t part =
        type.dtype().name().starts_with("complex") ? width / 2 : width;
    for (auto at = data->begin(); at != data->end(); at += part) {
      std::reverse(at, at + part);
    }
  }
  return NpyArray{type, *data, data};
}

std::string NpyHeader(const TensorType& type) {
  const std::string_view name = type.dtype().name();
  const std::string_view kind = name == "bfloat16" ? "V" : name.substr(0, 1);
  std::string dict = absl::StrCat("{'descr': '<", kind, type.dtype().bytes(),
                                  "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(type.shape(), ", "),
                                  type.rank() == 1 ? "," : "", "), }");
  // The data starts at a multiple of 64.
  dict.append(63 - (kMagic.size() + 4 + dict.size()) % 64, ' ').push_back('\n');
  return absl::StrCat(kMagic,
                      std::string{1, 0, static_cast<char>(dict.size()),
                                  static_cast<char>(dict.size() >> 8)},
                      dict);
}

}  // namespace meshplan
