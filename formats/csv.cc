#include "formats/csv.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "core/base/text.h"

namespace meshplan {

absl::StatusOr<std::vector<CsvRow>> ParseCsv(std::string_view text) {
  std::vector<CsvRow> rows;
  int64_t line = 1;
  CsvRow row = {line, {""}};
  const auto end_row = [&] {
    for (std::string& cell : row.cells) absl::StripAsciiWhitespace(&cell);
    if (!std::ranges::all_of(row.cells, &std::string::empty))
      rows.push_back(std::move(row));
    row = {line, {""}};
  };
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (c == '\r' && next == '\n') continue;
    const bool ends_line = c == '\n' || c == '\r';
    line += ends_line;
    if (c == '"' && quoted && next == '"') {
      row.cells.back() += text[++i];
    } else if (c == '"' &&
               (quoted ||
                absl::StripAsciiWhitespace(row.cells.back()).empty())) {
      quoted = !quoted;
    } else if (c == ',' && !quoted) {
      row.cells.emplace_back();
    } else if (ends_line && !quoted) {
      end_row();
    } else {
      row.cells.back() += c;
    }
  }
  if (quoted)
    return InvalidArgument("line ", row.line, ": a quote is not closed");
  end_row();
  return rows;
}

}  // namespace meshplan
