#ifndef MESHPLAN_FORMATS_CATALOG_FILES_H_
#define MESHPLAN_FORMATS_CATALOG_FILES_H_

#include <span>
#include <string>

#include "absl/status/status.h"
#include "core/hardware/catalog.h"

namespace meshplan {

// Adds an operator's files to `catalog`. An empty `calibration` keeps its own.
absl::Status ReadCatalogFiles(std::span<const std::string> accelerators,
                              const std::string& calibration,
                              hardware::Catalog& catalog);

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_CATALOG_FILES_H_
