#ifndef MESHPLAN_CORE_PLACEMENT_CONSTRAINTS_H_
#define MESHPLAN_CORE_PLACEMENT_CONSTRAINTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/hardware/topology.h"
#include "core/training/job.h"

namespace meshplan::placement {

// What to ask of a scheduler before it picks nodes, with one pod or task a
// node. Schedulers take only runs of consecutive ranks, not an order. Nothing
// is demanded that the topology's nodes, or else its levels' domain sizes, do
// not show to be possible.
class Constraints {
 public:
  // Runs of `size` consecutive nodes, each within one domain at `height`.
  struct Slices {
    int height;
    int64_t size;
  };

  // What the whole job must have, where a domain is large enough for it.
  enum class Demand {
    kNothing,
    kCoarsestDomain,  // Which keeps it off other fabrics.
    kSmallestDomain,
  };

  Constraints(const training::Job& job, const hardware::Topology& topology,
              Demand demand);

  // The lowest at which one domain can hold the job; top() if none is known to.
  int job_height() const { return job_height_; }
  // At which the job must have one domain.
  std::optional<int> required_height() const { return required_height_; }
  // The longest that hold whole groups, on the lowest level where some fit.
  const std::optional<Slices>& slices() const { return slices_; }

  // For a pod template.
  std::vector<std::pair<std::string, std::string>> KueueAnnotations() const;
  // For sbatch under topology/tree, and under topology/block. A tree has no
  // options for kSmallestDomain, because --switches lapses after a while.
  std::vector<std::string> SlurmTreeOptions() const;
  std::vector<std::string> SlurmBlockOptions() const;

 private:
  bool Fits(Slices slices) const;

  const hardware::Topology& topology_;
  const int64_t node_count_;
  const Demand demand_;
  int job_height_ = 1;
  std::optional<int> required_height_;
  std::optional<Slices> slices_;
};

}  // namespace meshplan::placement

#endif  // MESHPLAN_CORE_PLACEMENT_CONSTRAINTS_H_
