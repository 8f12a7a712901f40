#include "formats/hostlist.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"

namespace meshplan {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kMaxHostBytes = 253;

// Switches have names such as "ib0:leaf/1".
bool IsHostCharacter(char c) {
  return IsNameCharacter(c) || absl::StrContains(":/+@", c);
}

bool ReadNumber(std::string_view digits, int64_t& number) {
  return digits.size() <= 18 &&
         std::ranges::all_of(digits, absl::ascii_isdigit) &&
         absl::SimpleAtoi(digits, &number);
}

// "0-3,012"
absl::StatusOr<Names> ExpandRanges(std::string_view text) {
  Names numbers;
  for (std::string_view range : absl::StrSplit(text, ',')) {
    range = absl::StripAsciiWhitespace(range);
    const size_t dash = range.find('-');
    const std::string_view low = range.substr(0, dash);
    int64_t first;
    int64_t last;
    if (!ReadNumber(low, first) || !ReadNumber(range.substr(dash + 1), last) ||
        last < first) {
      return InvalidArgument(
          Quote(range),
          " in brackets is neither a number nor a rising range such as 0-7");
    }
    MP_RETURN_IF_ERROR(kHostlistNames.Check("names in a hostlist",
                                            numbers.size() + last - first + 1));
    for (int64_t number = first; number <= last; ++number) {
      numbers.push_back(absl::StrFormat("%0*d", low.size(), number));
    }
  }
  return numbers;
}

// Takes one item from the front of `text`.
absl::Status ExpandItem(std::string_view& text, Names& all) {
  const std::string_view item = text;
  Names names = {""};
  while (!text.empty() && text[0] != ',' && !absl::ascii_isspace(text[0])) {
    Names endings;
    size_t length =
        std::ranges::find_if_not(text, IsHostCharacter) - text.begin();
    if (length > 0) {
      endings = {std::string(text.substr(0, length))};
    } else if (text[0] == '[' && text.find(']') != std::string_view::npos) {
      length = text.find(']') + 1;
      MP_ASSIGN_OR_RETURN(endings, ExpandRanges(text.substr(1, length - 2)));
    } else {
      return InvalidArgument(Quote(item),
                             text[0] == '['
                                 ? " has a '[' without a ']'"
                                 : " has a character that no host name has");
    }
    text.remove_prefix(length);
    MP_RETURN_IF_ERROR(kHostlistNames.Check(
        "names in a hostlist", all.size() + names.size() * endings.size()));
    Names longer;
    for (std::string& name : names) {
      for (const std::string& ending : endings) {
        if (name.size() + ending.size() > kMaxHostBytes) {
          return InvalidArgument(Quote(item), " makes a name of over ",
                                 kMaxHostBytes, " characters");
        }
        longer.push_back(endings.size() == 1 ? std::move(name.append(ending))
                                             : name + ending);
      }
    }
    names = std::move(longer);
  }
  if (!names[0].empty()) all.insert(all.end(), names.begin(), names.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Names> ExpandHostlist(std::string_view text) {
  Names all;
  for (; !text.empty(); text.remove_prefix(text.empty() ? 0 : 1)) {
    MP_RETURN_IF_ERROR(ExpandItem(text, all));
  }
  return all;
}

}  // namespace meshplan
