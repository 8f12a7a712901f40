#ifndef MESHPLAN_CLIENT_CLI_RUN_FILES_H_
#define MESHPLAN_CLIENT_CLI_RUN_FILES_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/base/budget.h"
#include "core/calibrate/calibrate.h"
#include "core/hardware/catalog.h"

namespace meshplan::cli {

// Tables of measured runs, whose columns are the fields of the API.
struct RunFiles {
  // A row's `config` is a path, or the name of a file or folder, beside the
  // table or in one of `config_folders`. A bad row is no error, but gets into
  // `bad_rows`.
  absl::Status Read(const std::string& path,
                    const std::vector<std::string>& config_folders,
                    const hardware::Catalog& catalog, Budget& budget);

  std::vector<calibrate::Run> runs;
  std::vector<std::string> places;  // Of each run: "runs.csv:7".
  std::vector<std::string> bad_rows;
  std::set<std::string> ignored_columns;
  int64_t failed_runs = 0;  // Their `outcome` is not RAN.
};

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_RUN_FILES_H_
