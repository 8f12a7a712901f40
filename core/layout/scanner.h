#ifndef MESHPLAN_CORE_LAYOUT_SCANNER_H_
#define MESHPLAN_CORE_LAYOUT_SCANNER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace meshplan {

// Splits the text of a sharding or a mesh into tokens.
class Scanner {
 public:
  explicit Scanner(std::string_view text)
      : rest_(absl::StripLeadingAsciiWhitespace(text)) {}

  bool AtEnd() const { return rest_.empty(); }
  bool AtQuote() const { return At('\'') || At('"'); }
  bool At(char c) const { return rest_.starts_with(c); }

  bool Consume(char c) {
    if (!At(c)) return false;
    Skip(1);
    return true;
  }

  absl::Status Expect(char c) {
    return Consume(c) ? absl::OkStatus() : Expected(Quote({&c, 1}));
  }

  bool ConsumeWord(std::string_view word) {
    Scanner ahead = *this;
    if (ahead.Word() != word) return false;
    *this = ahead;
    return true;
  }

  void SkipToLast(char c) { Skip(std::min(rest_.rfind(c), rest_.size())); }

  // Consumes an opening bracket, and gives the one that closes it.
  std::optional<char> Open() {
    if (Consume('(')) return ')';
    if (Consume('[')) return ']';
    if (Consume('{')) return '}';
    return std::nullopt;
  }

  // A name or a number, bare or in quotes. Empty if there is none.
  std::string_view Word() {
    const size_t quotes = AtQuote() ? 1 : 0;
    size_t end = quotes;
    while (end < rest_.size() && IsNameCharacter(rest_[end])) ++end;
    if (end == quotes ||
        (quotes == 1 && !rest_.substr(end).starts_with(rest_[0]))) {
      return {};
    }
    const std::string_view word = rest_.substr(quotes, end - quotes);
    Skip(end + quotes);
    return word;
  }

  // Consumes `word` and then `c`, and gives the word; or consumes nothing.
  std::string_view WordBefore(char c) {
    Scanner ahead = *this;
    const std::string_view word = ahead.Word();
    if (word.empty() || !ahead.Consume(c)) return {};
    *this = ahead;
    return word;
  }

  // Calls `item` for each item up to `close`, or up to the end of the text
  // without one. Commas separate the items, and one may follow the last.
  template <typename ReadItem>
  absl::Status List(std::optional<char> close, const ReadItem& item) {
    const auto closed = [&] { return close ? Consume(*close) : AtEnd(); };
    while (!closed()) {
      if (absl::Status status = item(); !status.ok()) return status;
      if (Consume(',')) continue;
      return closed()
                 ? absl::OkStatus()
                 : Expected(close ? absl::StrCat("',' or '",
                                                 std::string(1, *close), "'")
                                  : "','");
    }
    return absl::OkStatus();
  }

  absl::Status Number(int64_t& number) {
    const Scanner start = *this;
    return absl::SimpleAtoi(Word(), &number) ? absl::OkStatus()
                                             : start.Expected("a number");
  }

  // Appends a list of them, up to `close`.
  absl::Status Numbers(char close, std::vector<int64_t>& numbers) {
    return List(close, [&] { return Number(numbers.emplace_back()); });
  }

  absl::Status Expected(std::string_view what) const {
    return InvalidArgument("expected ", what, " at ",
                           AtEnd() ? "the end" : Quote(rest_));
  }

 private:
  void Skip(size_t count) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_.substr(count));
  }

  std::string_view rest_;
};

// "Shard" of "torch.distributed.tensor.Shard", in lower case.
inline std::string Unqualified(std::string_view name) {
  return absl::AsciiStrToLower(name.substr(name.rfind('.') + 1));
}

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_SCANNER_H_
