#include "formats/catalog_files.h"

#include <span>
#include <string>

#include "absl/status/status.h"
#include "core/base/status_macros.h"
#include "core/hardware/catalog.h"
#include "formats/files.h"

namespace meshplan {

absl::Status ReadCatalogFiles(std::span<const std::string> accelerators,
                              const std::string& calibration,
                              hardware::Catalog& catalog) {
  for (const std::string& path : accelerators) {
    MP_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
    if (const absl::Status status = catalog.AddAccelerator(text); !status.ok())
      return InFile(path, status);
  }
  if (calibration.empty()) return absl::OkStatus();
  MP_ASSIGN_OR_RETURN(const std::string text, ReadText(calibration));
  const absl::Status status = catalog.SetCalibration(text);
  return status.ok() ? status : InFile(calibration, status);
}

}  // namespace meshplan
