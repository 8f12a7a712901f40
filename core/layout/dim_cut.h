#ifndef MESHPLAN_CORE_LAYOUT_DIM_CUT_H_
#define MESHPLAN_CORE_LAYOUT_DIM_CUT_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/base/violations.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {

// The indices that a device holds of one dim: ascending, none empty, and
// neighbours joined. Its local tensor has them in this order.
using Runs = std::vector<Range>;

// For a range that lies after all of `runs`, or is empty.
void AppendRun(Range range, Runs& runs);

// The indices that one device holds of a plain dim of `size` that `axes` split.
Range CutDim(const Mesh& mesh, std::span<const int> axes, Uneven uneven,
             int64_t size, int64_t position);

// Whether the nested and the flat rule cut that dim alike.
bool UnevenRulesAgree(const Mesh& mesh, std::span<const int> axes,
                      int64_t size);

// Adds a fault unless the axes of `split` divide a plain dim.
void CheckDivides(std::span<const Axis> axes, const AxisList& split,
                  const TensorDescription& tensor, int dim,
                  Violations& violations);

// What holds for all devices' shares of one dim.
struct DimProfile {
  int64_t max_length = 0;
  bool even = true;   // No cut leaves a remainder.
  bool plain = true;  // CutDim gives each share.
};

// The cuts of one dim in full generality. Each acts on the indices that those
// before it left to the device. A view: its arguments must outlive it.
class DimCut {
 public:
  // Neighbouring axes without a Cut act together, under the uneven rule.
  struct Stage {
    std::span<const int> axes;
    const Cut* cut;
  };

  DimCut(const Sharding& sharding, const TensorType& tensor, int dim);

  // Adds the dim's faults, whose axes were written in `field`. Its cost does
  // not grow with the devices. The other methods need a dim without faults.
  DimProfile Check(std::span<const Axis> axes, std::string_view field,
                   Violations& violations) const;

  // Bounds the runs of any device, and the steps that RunsAt takes.
  int64_t max_run_count() const;
  Runs RunsAt(const Mesh& mesh, int64_t position) const;
  int64_t LengthAt(const Mesh& mesh, int64_t position) const;

 private:
  class Checker;

  bool CutsParts(const Stage& stage) const {
    return !parts_.empty() && !stage.cut && &stage == stages_.data();
  }
  // What `stage` keeps of `length` indices, counted within them.
  Runs Kept(const Stage& stage, int64_t length, const Mesh& mesh,
            int64_t position) const;

  const TensorType& tensor_;
  int dim_;
  Uneven uneven_;
  std::span<const DimPart> parts_;
  std::vector<Stage> stages_;
};

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_DIM_CUT_H_
