#ifndef MESHPLAN_CLIENT_CLI_TABLE_H_
#define MESHPLAN_CLIENT_CLI_TABLE_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"

namespace meshplan::cli {

// `text`, with '?' for each control character and each byte that is not UTF-8,
// which a terminal might obey.
std::string Printable(std::string_view text);

// Prints a line, made printable.
void PrintLine(std::string_view line);

template <typename... Parts>
void Print(const Parts&... parts) {
  PrintLine(absl::StrCat(parts...));
}

// Columns, aligned to the left; to the right if their title starts with '>'.
class Table {
 public:
  explicit Table(std::vector<std::string> titles);

  template <typename... Cells>
  void Add(const Cells&... cells) {
    rows_.push_back({absl::StrCat(cells)...});
  }

  // Prints the rows added since the last time, the first time below the titles.
  void Print();

 private:
  std::vector<bool> to_right_;
  std::vector<size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_TABLE_H_
