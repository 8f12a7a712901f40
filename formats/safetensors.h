#ifndef MESHPLAN_FORMATS_SAFETENSORS_H_
#define MESHPLAN_FORMATS_SAFETENSORS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "meshplan/v1/types.pb.h"
#include "nlohmann/json_fwd.hpp"

namespace meshplan {

using TensorList = std::vector<v1::NamedTensor>;

// The tensors in the order of their data, which need not be there.
absl::StatusOr<TensorList> ParseSafetensors(std::string_view file);

// The same from a header that was saved as JSON.
absl::StatusOr<TensorList> ReadSafetensorsHeader(const nlohmann::json& header);

// The tensors of a sharded checkpoint, from the headers of the shards in
// `folder`.
absl::StatusOr<TensorList> ReadSafetensorsIndex(
    const nlohmann::json& weight_map, const std::string& folder);

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_SAFETENSORS_H_
