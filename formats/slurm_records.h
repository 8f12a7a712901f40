#ifndef MESHPLAN_FORMATS_SLURM_RECORDS_H_
#define MESHPLAN_FORMATS_SLURM_RECORDS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "meshplan/v1/placement.pb.h"

namespace meshplan {

// `status`, with a place such as "line 3" before its message.
absl::Status At(std::string_view where, const absl::Status& status);

// The switches or the blocks of a cluster, from any of Slurm's notations. The
// rules are those of switch_record.c and block_record.c in Slurm 26.05.3.
class SlurmRecords {
 public:
  struct Domain {
    std::string where;
    std::string name;
    std::vector<std::string> nodes;
    std::vector<std::string> switches;
  };

  // `nodes` and `switches` are hostlists.
  absl::Status AddSwitch(std::string where, std::string name,
                         std::string_view nodes, std::string_view switches);
  absl::Status AddBlock(std::string where, std::string name,
                        std::string_view nodes);
  // The first is the size of a base block.
  absl::Status AddBlockSize(std::string_view text);

  absl::StatusOr<v1::Topology> ToTopology() const;

 private:
  absl::Status Add(Domain domain, bool block);
  v1::Topology FromBlocks() const;

  std::vector<Domain> domains_;
  absl::flat_hash_map<std::string, int> by_name_;
  bool blocks_ = false;
  std::vector<int64_t> block_sizes_;  // Rising.
  int64_t name_count_ = 0;
};

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_SLURM_RECORDS_H_
