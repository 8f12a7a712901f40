#include "formats/safetensors.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "core/base/json.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "formats/files.h"
#include "meshplan/v1/types.pb.h"

namespace meshplan {
namespace {

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

bool AreIntegers(const nlohmann::json& list) {
  return list.is_array() &&
         std::ranges::all_of(list, [](const nlohmann::json& item) {
           return item.is_number_integer();
         });
}

}  // namespace

absl::StatusOr<TensorList> ParseSafetensors(std::string_view file) {
  if (file.starts_with("version https://git-lfs")) {
    return InvalidArgument(
        "is a Git LFS pointer; fetch the file with git lfs pull");
  }
  uint64_t length = kMaxHeaderBytes + 1;
  if (file.size() >= sizeof(length)) {
    std::memcpy(&length, file.data(), sizeof(length));
  }
  if (length > kMaxHeaderBytes) {
    return InvalidArgument("is not a safetensors file");
  }
  if (length > file.size() - sizeof(length)) {
    return InvalidArgument("is cut short inside its header of ", length,
                           " bytes");
  }
  MP_ASSIGN_OR_RETURN(const nlohmann::json header,
                      ParseJson(file.substr(sizeof(length), length)));
  return ReadSafetensorsHeader(header);
}

absl::StatusOr<TensorList> ReadSafetensorsHeader(const nlohmann::json& header) {
  if (!header.is_object()) {
    return InvalidArgument("the header is not a JSON object");
  }
  std::multimap<int64_t, v1::NamedTensor> by_offset;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    if (!entry.contains("dtype") || !entry["dtype"].is_string() ||
        !entry.contains("shape") || !AreIntegers(entry["shape"])) {
      return InvalidArgument("entry ", Quote(name),
                             " is not a tensor with a dtype and a shape");
    }
    v1::NamedTensor tensor;
    tensor.set_name(name);
    tensor.set_dtype(entry["dtype"].get<std::string>());
    for (const nlohmann::json& size : entry["shape"]) {
      tensor.add_shape(size.get<int64_t>());
    }
    const nlohmann::json offsets =
        entry.value("data_offsets", nlohmann::json());
    by_offset.emplace(AreIntegers(offsets) && !offsets.empty()
                          ? offsets[0].get<int64_t>()
                          : 0,
                      std::move(tensor));
  }
  TensorList tensors;
  for (auto& [offset, tensor] : by_offset) tensors.push_back(std::move(tensor));
  return tensors;
}

absl::StatusOr<TensorList> ReadSafetensorsIndex(
    const nlohmann::json& weight_map, const std::string& folder) {
  if (!weight_map.is_object()) {
    return InvalidArgument("weight_map is not a JSON object");
  }
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& [name, shard] : weight_map.items()) {
    if (!shard.is_string()) {
      return InvalidArgument("weight_map gives no file for ", Quote(name));
    }
    shards[shard.get<std::string>()].insert(name);
  }
  TensorList tensors;
  for (auto& [shard, names] : shards) {
    const std::string path = std::filesystem::path(folder) / shard;
    MP_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
    absl::StatusOr<TensorList> held = ParseSafetensors(file.bytes());
    MP_RETURN_IF_ERROR(InFile(path, held.status()));
    for (v1::NamedTensor& tensor : *held) {
      if (names.erase(tensor.name()) > 0) tensors.push_back(std::move(tensor));
    }
    if (!names.empty()) {
      return InFile(path, InvalidArgument("lacks ", Quote(*names.begin()),
                                          ", which the index places there"));
    }
  }
  return tensors;
}

}  // namespace meshplan
