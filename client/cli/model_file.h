#ifndef MESHPLAN_CLIENT_CLI_MODEL_FILE_H_
#define MESHPLAN_CLIENT_CLI_MODEL_FILE_H_

#include <string>

#include "absl/status/status.h"
#include "client/client.h"
#include "google/protobuf/repeated_ptr_field.h"
#include "meshplan/v1/types.pb.h"

namespace meshplan::cli {

inline constexpr char kModelHelp[] =
    "A config.json, a .safetensors file, a sharded checkpoint's index, a JSON "
    "list of "
    "tensors, or their folder";

// Appends a model's tensors, and reads none of its weights.
absl::Status ReadModelFile(
    const std::string& path, Client& client,
    google::protobuf::RepeatedPtrField<v1::NamedTensor>& tensors);

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_MODEL_FILE_H_
