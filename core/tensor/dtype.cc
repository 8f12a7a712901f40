#include "core/tensor/dtype.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"

namespace meshplan {
namespace {

struct Spellings {
  std::string_view name;
  int bytes;
  std::string_view numpy_code;
  std::array<std::string_view, 4> aliases;
};

constexpr Spellings kSpellings[] = {
    {"float32", 4, "f4", {"f32", "fp32", "single", "torch.float"}},
    {"bfloat16", 2, "", {"bf16"}},
    {"float16", 2, "f2", {"f16", "fp16", "half"}},
    {"float64", 8, "f8", {"f64", "fp64", "double"}},
    {"int8", 1, "i1", {"i8", "byte"}},
    {"int16", 2, "i2", {"i16", "short"}},
    {"int32", 4, "i4", {"i32", "intc", "torch.int"}},
    {"int64", 8, "i8", {"i64", "long", "longlong"}},
    {"uint8", 1, "u1", {"u8", "ubyte"}},
    {"uint16", 2, "u2", {"u16", "ushort"}},
    {"uint32", 4, "u4", {"u32", "uintc"}},
    {"uint64", 8, "u8", {"u64", "ulong", "ulonglong"}},
    {"bool", 1, "b1", {"bool_", "?"}},
    {"complex32", 4, "", {"chalf"}},
    {"complex64", 8, "c8", {"c64", "csingle", "torch.cfloat"}},
    {"complex128", 16, "c16", {"cdouble"}},
    {"float8_e4m3fn", 1, "", {"f8_e4m3"}},
    {"float8_e4m3fnuz", 1, "", {"f8_e4m3fnuz"}},
    {"float8_e5m2", 1, "", {"f8_e5m2"}},
    {"float8_e5m2fnuz", 1, "", {"f8_e5m2fnuz"}},
    {"float8_e8m0fnu", 1, "", {"f8_e8m0"}},
    {"float4_e2m1fn_x2", 1, "", {}},
    {"qint8", 1, "", {}},
    {"quint8", 1, "", {}},
    {"qint32", 4, "", {}},
};

// NumPy counts bytes where safetensors counts bits, so here the case decides.
bool IsAmbiguous(std::string_view text, std::string_view lower) {
  return lower == "float" || lower == "int" || lower == "cfloat" ||
         text == "i8" || text == "u8" || text == "f16" || text == "F8" ||
         text == "F4";
}

}  // namespace

absl::StatusOr<DType> DType::Parse(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty()) return DType();
  const std::string lower = absl::AsciiStrToLower(text);
  if (IsAmbiguous(text, lower)) {
    return InvalidArgument(
        "dtype ", Quote(text),
        " has different sizes in PyTorch, NumPy and safetensors; spell out its "
        "bits, as in float32 or int8");
  }
  std::string_view bare = lower;
  for (std::string_view module :
       {"torch.", "numpy.", "np.", "jax.numpy.", "jnp."}) {
    if (absl::ConsumePrefix(&bare, module)) break;
  }
  for (const Spellings& known : kSpellings) {
    const auto is_alias = [&](std::string_view alias) {
      return !alias.empty() && (alias == lower || alias == bare);
    };
    if (bare == known.name || std::ranges::any_of(known.aliases, is_alias)) {
      return DType(known.name, known.bytes);
    }
  }
  std::string_view code = lower;
  if (code[0] == '<' || code[0] == '|' || code[0] == '=') code.remove_prefix(1);
  for (const Spellings& known : kSpellings) {
    if (!code.empty() && code == known.numpy_code) {
      return DType(known.name, known.bytes);
    }
  }
  return InvalidArgument(
      "unknown dtype ", Quote(text),
      "; use a name such as float32, bfloat16, float8_e4m3fn, int64 or bool");
}

}  // namespace meshplan
