#include "client/cli/model_file.h"

#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/client.h"
#include "core/base/json.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "formats/files.h"
#include "formats/json.h"
#include "formats/safetensors.h"
#include "google/protobuf/repeated_ptr_field.h"
#include "meshplan/v1/jobs.pb.h"
#include "meshplan/v1/types.pb.h"

namespace meshplan::cli {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<TensorList> ReadList(const nlohmann::json& list) {
  TensorList tensors;
  for (const nlohmann::json& entry : list) {
    const std::string where =
        absl::StrCat("tensor ", tensors.size() + 1, " of the list");
    if (!entry.contains("name") || !entry.contains("shape")) {
      return InvalidArgument(where, " needs a name and a shape");
    }
    const absl::Status status =
        FromJson(DumpJson(entry), tensors.emplace_back());
    if (!status.ok()) return InvalidArgument(where, ": ", status.message());
  }
  return tensors;
}

absl::StatusOr<TensorList> ReadConfig(const std::string& text, Client& client) {
  v1::ListTensorsRequest request;
  request.mutable_model()->set_config_json(text);
  MP_ASSIGN_OR_RETURN(const auto answer,
                      client.Call<v1::ListTensorsResponse>(request));
  return TensorList(answer.tensors().begin(), answer.tensors().end());
}

absl::StatusOr<TensorList> ReadJsonModel(const std::string& text,
                                         const fs::path& folder,
                                         Client& client) {
  MP_ASSIGN_OR_RETURN(const nlohmann::json model, ParseJson(text));
  if (model.is_array()) return ReadList(model);
  if (model.contains("tensors") && model["tensors"].is_array()) {
    return ReadList(model["tensors"]);
  }
  if (model.contains("model_type")) return ReadConfig(text, client);
  if (model.contains("weight_map")) {
    return ReadSafetensorsIndex(model["weight_map"], folder);
  }
  return ReadSafetensorsHeader(model);
}

absl::StatusOr<std::string> ModelFileIn(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return path;
  for (const char* name :
       {"model.safetensors.index.json", "model.safetensors", "config.json"}) {
    if (fs::exists(fs::path(path) / name, error)) {
      return (fs::path(path) / name).string();
    }
  }
  return InFile(
      path, InvalidArgument(
                "the folder has no model file of a usual name; name the file"));
}

}  // namespace

absl::Status ReadModelFile(
    const std::string& path, Client& client,
    google::protobuf::RepeatedPtrField<v1::NamedTensor>& tensors) {
  MP_ASSIGN_OR_RETURN(const std::string file, ModelFileIn(path));
  absl::StatusOr<TensorList> read;
  if (absl::EndsWithIgnoreCase(file, ".safetensors")) {
    MP_ASSIGN_OR_RETURN(const MappedFile mapped, MappedFile::Open(file));
    read = ParseSafetensors(mapped.bytes());
  } else {
    MP_ASSIGN_OR_RETURN(const std::string text, ReadText(file));
    read = ReadJsonModel(text, fs::path(file).parent_path(), client);
  }
  MP_RETURN_IF_ERROR(InFile(file, read.status()));
  if (read->empty()) return InFile(file, InvalidArgument("has no tensors"));
  for (v1::NamedTensor& tensor : *read) tensors.Add(std::move(tensor));
  return absl::OkStatus();
}

}  // namespace meshplan::cli
