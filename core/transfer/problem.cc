#include "core/transfer/problem.h"

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"
#include "core/transfer/tiling.h"

namespace meshplan::transfer {
namespace {

absl::Status CheckMove(const TensorMove& move, const std::string& field) {
  const auto& [source, target] = move;
  if (source.shape() != target.shape()) {
    return InvalidArgument(field, ".target.shape: ", FormatList(target.shape()),
                           " differs from the source's ",
                           FormatList(source.shape()));
  }
  if (source.tensor().dtype() != target.tensor().dtype()) {
    return InvalidArgument(
        field, ".target.dtype: ", target.tensor().dtype().name(),
        " differs from the source's ", source.tensor().dtype().name());
  }
  if (source.partial().empty() && target.partial().empty()) {
    return absl::OkStatus();
  }
  return InvalidArgument(field,
                         source.partial().empty() ? ".target" : ".source",
                         ".partial_axes: a transfer does not reduce terms; "
                         "reduce them with PlanReshard first");
}

auto KeyOf(const Layout& layout, std::span<const int32_t> devices) {
  std::vector<int64_t> sizes;
  for (const Axis& axis : layout.mesh().axes()) sizes.push_back(axis.size);
  return std::tuple(devices.data(), sizes, layout.sharding(),
                    layout.tensor().parts());
}

}  // namespace

absl::StatusOr<TransferProblem> TransferProblem::Create(
    const TransferDescription& description, Budget& budget) {
  MP_RETURN_IF_ERROR(
      budget.limits().list_length.Check("tensors", description.tensors.size()));
  TransferProblem problem;
  using SideKey = decltype(KeyOf(description.tensors[0].source, {}));
  std::map<std::tuple<Shape, int, SideKey, SideKey>, Range> kind_of;
  int64_t needed_bytes = 0;
  for (int32_t i = 0; i < std::ssize(description.tensors); ++i) {
    MP_RETURN_IF_ERROR(budget.Spend(1000));
    const auto& [source, target] = description.tensors[i];
    MP_RETURN_IF_ERROR(
        CheckMove(description.tensors[i], Indexed("tensors", i)));
    needed_bytes = SaturatingAdd(
        needed_bytes,
        SaturatingMul(target.tensor().bytes(), target.replica_count()));
    if (needed_bytes == kMaxInt64) {
      return InvalidArgument(
          Indexed("tensors", i),
          ": with it, the bytes that the targets hold overflow 64 bits");
    }
    MP_ASSIGN_OR_RETURN(const std::span<const int32_t> from,
                        problem.Number(source.mesh(), budget));
    MP_ASSIGN_OR_RETURN(const std::span<const int32_t> to,
                        problem.Number(target.mesh(), budget));
    const int element_bytes = source.tensor().dtype().bytes();
    const auto [kind, is_new] =
        kind_of.try_emplace({source.shape(), element_bytes, KeyOf(source, from),
                             KeyOf(target, to)});
    if (is_new) {
      MP_RETURN_IF_ERROR(budget.Reserve(1, 1024));
      MP_ASSIGN_OR_RETURN(auto blocks,
                          Tiling::OfBlocks(source, target, budget));
      kind->second.begin = std::ssize(problem.kinds_);
      for (auto& [held, wanted] : blocks) {
        problem.kinds_.push_back({{std::move(held), from},
                                  {std::move(wanted), to},
                                  element_bytes,
                                  {}});
      }
      kind->second.end = std::ssize(problem.kinds_);
    }
    if (const int64_t blocks = kind->second.size(); blocks > 1) {
      MP_RETURN_IF_ERROR(budget.Reserve(blocks, 2 * sizeof(i)));
      MP_RETURN_IF_ERROR(budget.Spend(10 * blocks));
    }
    for (int64_t k = kind->second.begin; k < kind->second.end; ++k) {
      problem.kinds_[k].tensors.push_back(i);
    }
  }
  MP_RETURN_IF_ERROR(problem.MarkDevices(description, budget));
  return problem;
}

absl::StatusOr<std::span<const int32_t>> TransferProblem::Number(
    const Mesh& mesh, Budget& budget) {
  const auto [entry, is_new] =
      meshes_.try_emplace({mesh.listed_ids().data(), mesh.device_count()});
  std::vector<int32_t>& numbered = entry->second;
  if (!is_new) return numbered;
  MP_RETURN_IF_ERROR(budget.limits().group_size.Check("devices of a mesh",
                                                      mesh.device_count()));
  MP_RETURN_IF_ERROR(budget.Reserve(mesh.device_count(), sizeof(int32_t)));
  numbered.reserve(mesh.device_count());
  for (int64_t position = 0; position < mesh.device_count(); ++position) {
    MP_RETURN_IF_ERROR(budget.Spend(20));
    const auto [number, is_first] =
        numbers_.try_emplace(mesh.DeviceAt(position), devices_.size());
    if (is_first) {
      // With what the planners keep for each device.
      MP_RETURN_IF_ERROR(budget.Reserve(1, 128));
      devices_.push_back({number->first});
    }
    numbered.push_back(number->second);
  }
  return numbered;
}

absl::Status TransferProblem::MarkDevices(
    const TransferDescription& description, Budget& budget) {
  for (int64_t id : description.lost_device_ids) {
    MP_RETURN_IF_ERROR(budget.Spend(20));
    if (id < 0) return InvalidArgument("lost_device_ids: ", id, " is negative");
    if (const std::optional<int32_t> device = FindDevice(id)) {
      devices_[*device].lost = true;
    }
  }
  for (const Kind& kind : kinds_) {
    MP_RETURN_IF_ERROR(budget.Spend(kind.target.devices.size()));
    for (int32_t device : kind.target.devices) {
      if (devices_[device].lost) {
        return InvalidArgument(Indexed("tensors", kind.tensors[0]),
                               ".target.mesh: device ", devices_[device].id,
                               " is in lost_device_ids");
      }
    }
  }
  MP_RETURN_IF_ERROR(budget.Reserve(description.nodes.size(), 64));
  nodes_.resize(description.nodes.size());
  for (int32_t node = 0; node < std::ssize(description.nodes); ++node) {
    for (int64_t id : description.nodes[node]) {
      MP_RETURN_IF_ERROR(budget.Spend(20));
      const std::optional<int32_t> device = FindDevice(id);
      if (!device) continue;
      if (devices_[*device].node >= 0) {
        return InvalidArgument(Indexed("nodes", node), ": device ", id,
                               " is already on node ", devices_[*device].node);
      }
      devices_[*device].node = node;
      nodes_[node].push_back(*device);
    }
  }
  return absl::OkStatus();
}

std::optional<int32_t> TransferProblem::FindDevice(int64_t id) const {
  const auto found = numbers_.find(id);
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

void TransferProblem::MarkTiles(const Side& side, std::span<int32_t> tiles,
                                bool erase) {
  if (erase) {
    for (int32_t device : side.devices) tiles[device] = -1;
    return;
  }
  Box box;
  for (int32_t tile = 0; tile < side.tiling.tile_count(); ++tile) {
    const int64_t position = side.tiling.Locate(tile, box);
    for (int64_t offset : side.tiling.replica_offsets()) {
      tiles[side.devices[position + offset]] = tile;
    }
  }
}

void TransferProblem::LiveHolders(const Kind& kind, int64_t position,
                                  std::vector<int32_t>& holders) const {
  holders.clear();
  for (int64_t offset : kind.source.tiling.replica_offsets()) {
    const int32_t device = kind.source.devices[position + offset];
    if (!devices_[device].lost) holders.push_back(device);
  }
}

}  // namespace meshplan::transfer
