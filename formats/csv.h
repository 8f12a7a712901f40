#ifndef MESHPLAN_FORMATS_CSV_H_
#define MESHPLAN_FORMATS_CSV_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace meshplan {

struct CsvRow {
  int64_t line;
  std::vector<std::string> cells;  // Without the spaces around them.
};

// As RFC 4180 has it, with any line ends. Rows whose cells are all empty are
// left out.
absl::StatusOr<std::vector<CsvRow>> ParseCsv(std::string_view text);

}  // namespace meshplan

#endif  // MESHPLAN_FORMATS_CSV_H_
