#include "client/cli/pasted_text.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/base/limits.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/layout/scanner.h"
#include "formats/lists.h"
#include "meshplan/v1/types.pb.h"

namespace meshplan::cli {
namespace {

constexpr int kMaxDepth = 64;

// `word`, `word(items)` or `[items]`, each with or without `key=` or `key:`.
struct Value {
  std::string key;
  std::string word;
  std::vector<Value> items;

  std::optional<int64_t> Number() const {
    int64_t number = 0;
    return absl::SimpleAtoi(word, &number) ? std::optional(number)
                                           : std::nullopt;
  }
};

absl::Status ParseValue(Scanner& scanner, int depth, Value& value) {
  if (depth > kMaxDepth) return InvalidArgument("its brackets nest too deeply");
  value.key = scanner.WordBefore('=');
  if (value.key.empty()) value.key = scanner.WordBefore(':');
  value.word = scanner.Word();
  const std::optional<char> close =
      scanner.Consume('<') ? std::optional('>') : scanner.Open();
  if (!close) {
    return value.word.empty() ? scanner.Expected("a name or a number")
                              : absl::OkStatus();
  }
  return scanner.List(close, [&] {
    return ParseValue(scanner, depth + 1, value.items.emplace_back());
  });
}

absl::StatusOr<std::vector<Value>> ParseValues(std::string_view text) {
  Scanner scanner(text);
  std::vector<Value> values;
  MP_RETURN_IF_ERROR(scanner.List(std::nullopt, [&] {
    return ParseValue(scanner, 0, values.emplace_back());
  }));
  return values;
}

absl::StatusOr<std::vector<int64_t>> NumbersIn(const Value& list) {
  std::vector<int64_t> numbers;
  for (const Value& item : list.items) {
    const std::optional<int64_t> number = item.Number();
    if (!number) {
      return InvalidArgument("expected a number, not ",
                             item.word.empty() ? "a list" : Quote(item.word));
    }
    numbers.push_back(*number);
  }
  return numbers;
}

// What the arguments of a printed mesh say.
class PrintedMesh {
 public:
  absl::Status Read(const Value& value) {
    const std::string& key = value.key;
    if (key == "axis_types" || key == "num_cores") return absl::OkStatus();
    if (key == "axis_names" || key == "mesh_dim_names") {
      for (const Value& item : value.items) names_.push_back(item.word);
    } else if (key == "axis_sizes") {
      MP_ASSIGN_OR_RETURN(sizes_, NumbersIn(value));
    } else if (key == "stride" && !value.items.empty()) {
      MP_ASSIGN_OR_RETURN(strides_, NumbersIn(value));
    } else if (const auto size = value.Number(); size && !key.empty()) {
      AddAxis(key, *size);
    } else if (!value.items.empty()) {
      return ReadList(value.word == "array" ? value.items[0] : value);
    }
    return absl::OkStatus();
  }

  // PyTorch prints the sizes of unnamed axes as a tuple, beside their strides.
  absl::Status Write(v1::Mesh& mesh) {
    if (sizes_.empty() && !strides_.empty() && !arrays_.empty()) {
      sizes_ = arrays_.front().values;
      arrays_.erase(arrays_.begin());
    }
    if (sizes_.empty() && !arrays_.empty()) sizes_ = arrays_[0].shape;
    if (sizes_.empty() || (!names_.empty() && names_.size() != sizes_.size())) {
      return InvalidArgument("it does not give each axis a size");
    }
    for (size_t i = 0; i < sizes_.size(); ++i) {
      v1::Axis& axis = *mesh.add_axes();
      axis.set_name(names_.empty() ? absl::StrCat("dim", i) : names_[i]);
      axis.set_size(sizes_[i]);
    }
    if (!mesh.device_ids().empty()) return absl::OkStatus();
    MP_ASSIGN_OR_RETURN(const std::vector<int64_t> ids,
                        arrays_.empty() ? IdsByStride() : arrays_[0].values);
    mesh.mutable_device_ids()->Assign(ids.begin(), ids.end());
    return absl::OkStatus();
  }

 private:
  struct Array {
    std::vector<int64_t> shape;
    std::vector<int64_t> values;
  };

  void AddAxis(const std::string& name, int64_t size) {
    names_.push_back(name);
    sizes_.push_back(size);
  }

  // Of axes, as `dp=2` or `('dp', 2)`; or of numbers, nested to any depth.
  absl::Status ReadList(const Value& list) {
    const Value* leaf = &list;
    Array array;
    for (; !leaf->items.empty(); leaf = leaf->items.data()) {
      array.shape.push_back(std::ssize(leaf->items));
    }
    if (leaf->key.empty() && leaf->Number()) {
      MP_RETURN_IF_ERROR(Flatten(list, 0, array));
      arrays_.push_back(std::move(array));
      return absl::OkStatus();
    }
    for (const Value& item : list.items) {
      const bool is_pair = item.items.size() == 2;
      const std::string& name = is_pair ? item.items[0].word : item.key;
      const std::optional<int64_t> size =
          (is_pair ? item.items[1] : item).Number();
      if (name.empty() || !size)
        return InvalidArgument("expected axes with their sizes");
      AddAxis(name, *size);
    }
    return absl::OkStatus();
  }

  static absl::Status Flatten(const Value& list, size_t depth, Array& array) {
    if (std::ssize(list.items) != array.shape[depth]) {
      return InvalidArgument("its rows of devices differ in length");
    }
    if (depth + 1 == array.shape.size()) {
      MP_ASSIGN_OR_RETURN(const std::vector<int64_t> row, NumbersIn(list));
      array.values.insert(array.values.end(), row.begin(), row.end());
      return absl::OkStatus();
    }
    for (const Value& item : list.items)
      MP_RETURN_IF_ERROR(Flatten(item, depth + 1, array));
    return absl::OkStatus();
  }

  // A slice of a larger mesh does not print its first rank; this is rank 0's.
  // None where the strides give 0, 1, ...
  absl::StatusOr<std::vector<int64_t>> IdsByStride() const {
    if (strides_.empty() || std::ranges::min(sizes_) < 1)
      return std::vector<int64_t>();
    if (strides_.size() != sizes_.size() || std::ranges::min(strides_) < 0 ||
        !std::in_range<int32_t>(std::ranges::max(strides_))) {
      return InvalidArgument("it does not give each axis a stride of 32 bits");
    }
    int64_t count = 1;
    bool in_order = true;
    for (size_t i = sizes_.size(); i-- > 0;
         count = SaturatingMul(count, sizes_[i])) {
      in_order = in_order && (sizes_[i] == 1 || strides_[i] == count);
    }
    if (in_order) return std::vector<int64_t>();
    MP_RETURN_IF_ERROR(Limits().list_length.Check("ids", count));
    std::vector<int64_t> ids = {0};
    for (size_t i = 0; i < sizes_.size(); ++i) {
      for (const int64_t first : std::exchange(ids, {})) {
        for (int64_t j = 0; j < sizes_[i]; ++j)
          ids.push_back(first + j * strides_[i]);
      }
    }
    return ids;
  }

  std::vector<std::string> names_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> strides_;
  std::vector<Array> arrays_;
};

absl::Status ParsePrintedMesh(std::string_view text, v1::Mesh& mesh) {
  // Shardy's `sdy.mesh @mesh = <[...]> {...}` has the mesh in angle brackets.
  if (const size_t open = text.find('<'); open != std::string_view::npos) {
    text = text.substr(open, text.find('>', open) - open + 1);
  }
  // JAX does not quote a kind of device, such as "TPU v5 lite".
  std::string cut(text.substr(0, text.find(", device_kind=")));
  if (cut.size() < text.size()) cut += ')';
  MP_ASSIGN_OR_RETURN(const std::vector<Value> values, ParseValues(cut));
  if (values.size() != 1) return InvalidArgument("expected one mesh");
  const std::string kind = Unqualified(values[0].word);
  if (!kind.empty() && !kind.ends_with("mesh") && kind != "ordereddict") {
    return InvalidArgument("expected DeviceMesh(...) or Mesh(...), not ",
                           Quote(values[0].word));
  }
  PrintedMesh printed;
  for (const Value& argument : values[0].items)
    MP_RETURN_IF_ERROR(printed.Read(argument));
  return printed.Write(mesh);
}

}  // namespace

absl::Status ParseMesh(std::string_view text, v1::Mesh& mesh) {
  if (Scanner(text).WordBefore('(').empty() && !absl::StrContains(text, '<')) {
    return ParseAxes(text, mesh);
  }
  absl::Status status = ParsePrintedMesh(text, mesh);
  if (!absl::IsInvalidArgument(status)) return status;
  return InvalidArgument("cannot read the mesh: ", status.message(),
                         "; write it as in dp=2,tp=4");
}

absl::Status ParseTensorMap(std::string_view text, v1::TensorMap& map) {
  if (const auto flat = ParseIntegers(text);
      std::ranges::count(text, '(') + std::ranges::count(text, '[') <= 1 &&
      flat.ok()) {
    map.mutable_values()->Assign(flat->begin(), flat->end());
    return absl::OkStatus();
  }
  MP_ASSIGN_OR_RETURN(std::vector<Value> dims, ParseValues(text));
  if (dims.size() == 1 && dims[0].word.empty())
    dims = std::exchange(dims[0].items, {});
  for (Value& dim : dims) {
    const Value list =
        dim.word.empty() ? std::move(dim) : Value{"", "", {std::move(dim)}};
    MP_ASSIGN_OR_RETURN(const std::vector<int64_t> values, NumbersIn(list));
    map.add_nested()->mutable_values()->Assign(values.begin(), values.end());
  }
  return absl::OkStatus();
}

}  // namespace meshplan::cli
