#ifndef MESHPLAN_CLIENT_CLI_PASTED_TEXT_H_
#define MESHPLAN_CLIENT_CLI_PASTED_TEXT_H_

#include <string_view>

#include "absl/status/status.h"
#include "meshplan/v1/types.pb.h"

namespace meshplan::cli {

// Values as other programs print them.

// "dp=2,tp=4", or a mesh of PyTorch, JAX or Shardy. Devices that the text gives
// are set unless `mesh` has some. Axes without names become dim0, dim1, ...
absl::Status ParseMesh(std::string_view text, v1::Mesh& mesh);

// "1,-1", or MindSpore's nested "((2, 1), 0)".
absl::Status ParseTensorMap(std::string_view text, v1::TensorMap& map);

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_PASTED_TEXT_H_
