#ifndef MESHPLAN_CORE_HARDWARE_CATALOG_H_
#define MESHPLAN_CORE_HARDWARE_CATALOG_H_

#include <deque>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/hardware/accelerator.h"
#include "core/hardware/calibration.h"

namespace meshplan::hardware {

// The devices and the calibration that a program answers with: those that are
// built in, and what its operator adds. Clusters point into it.
class Catalog {
 public:
  Catalog();
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  static const Catalog& BuiltIn();

  // Each takes the text of a file. A profile replaces one of the same name.
  absl::Status AddAccelerator(std::string_view json);
  absl::Status SetCalibration(std::string_view json);

  // By its name or an alias, in any letter case, or as a Kubernetes label or
  // Slurm's GRES names it: "NVIDIA-H100-80GB-HBM3", "gpu:h100:8".
  absl::StatusOr<const Accelerator*> Find(std::string_view name) const;

  const std::deque<Accelerator>& accelerators() const { return accelerators_; }
  // "a100-40gb, a100-80gb, ..."
  std::string Names() const;
  const Calibration& calibration() const { return calibration_; }
  // It differs between catalogs that could give different answers.
  std::string identity() const { return calibration_.identity + added_; }

 private:
  std::deque<Accelerator> accelerators_;
  Calibration calibration_ = Calibration::BuiltIn();
  std::string added_;
};

}  // namespace meshplan::hardware

#endif  // MESHPLAN_CORE_HARDWARE_CATALOG_H_
