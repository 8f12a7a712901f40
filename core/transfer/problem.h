#ifndef MESHPLAN_CORE_TRANSFER_PROBLEM_H_
#define MESHPLAN_CORE_TRANSFER_PROBLEM_H_

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/layout/layout.h"
#include "core/mesh/mesh.h"
#include "core/transfer/tiling.h"

namespace meshplan::transfer {

struct TensorMove {
  Layout source;
  Layout target;
};

struct TransferDescription {
  // Tensors that share Mesh objects, a shape and their shardings are planned
  // once.
  std::span<const TensorMove> tensors;
  std::span<const int64_t> lost_device_ids = {};
  // The devices of each node. Unlisted ones share a node with nobody.
  std::span<const std::vector<int64_t>> nodes = {};
};

// A valid transfer. Its devices are numbered densely, and its tensors are
// grouped into kinds: a model has hundreds of layers, but few kinds. Where a
// shard is several boxes, each block of Tiling::OfBlocks is a kind.
class TransferProblem {
 public:
  struct Device {
    int64_t id;
    bool lost = false;
    int32_t node = -1;
  };

  struct Side {
    Tiling tiling;
    std::span<const int32_t> devices;  // By position.
  };

  struct Kind {
    Side source;
    Side target;
    int element_bytes;
    std::vector<int32_t> tensors;

    // Of one element in each of the tensors.
    int64_t bytes_per_element() const {
      return element_bytes * std::ssize(tensors);
    }
  };

  static absl::StatusOr<TransferProblem> Create(
      const TransferDescription& description, Budget& budget);

  TransferProblem(TransferProblem&&) = default;

  const std::vector<Device>& devices() const { return devices_; }
  const std::vector<Kind>& kinds() const { return kinds_; }
  bool has_nodes() const { return !nodes_.empty(); }
  const std::vector<int32_t>& DevicesOn(int32_t node) const {
    return nodes_[node];
  }
  std::optional<int32_t> FindDevice(int64_t id) const;

  // Sets `tiles[device]` for each device that holds a tile on `side`; with
  // `erase`, sets it back to -1.
  static void MarkTiles(const Side& side, std::span<int32_t> tiles,
                        bool erase = false);

  // Overwrites `holders` with the live ones of the source tile at `position`.
  void LiveHolders(const Kind& kind, int64_t position,
                   std::vector<int32_t>& holders) const;

 private:
  TransferProblem() = default;

  absl::StatusOr<std::span<const int32_t>> Number(const Mesh& mesh,
                                                  Budget& budget);
  absl::Status MarkDevices(const TransferDescription& description,
                           Budget& budget);

  std::vector<Device> devices_;
  absl::flat_hash_map<int64_t, int32_t> numbers_;
  // By the address of a mesh's ids, and their count.
  absl::flat_hash_map<std::pair<const int64_t*, int64_t>, std::vector<int32_t>>
      meshes_;
  std::vector<Kind> kinds_;
  std::vector<std::vector<int32_t>> nodes_;
};

}  // namespace meshplan::transfer

#endif  // MESHPLAN_CORE_TRANSFER_PROBLEM_H_
