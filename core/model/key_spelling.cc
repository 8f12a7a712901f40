#include "core/model/key_spelling.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace meshplan::model {
namespace {

// Each line has the names of one size, as Fold writes them.
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
constexpr std::string_view kSynonyms[] = {
    "numhiddenlayers nlayers nlayer numlayers numlayer layers nhiddenlayers "
    "hiddenlayers numblocks nblocks decoderlayers numdecoderlayers depth",
    "hiddensize dmodel dim nembd nembed embeddim modeldim hiddendim hidden "
    "embeddingsize embeddingdim",
    "numattentionheads nheads nhead numheads heads attentionheads "
    "nattentionheads numqueryheads decoderattentionheads",
    "numkeyvalueheads nkvheads numkvheads kvheads nheadkv numquerygroups "
    "nquerygroups nkeyvalueheads keyvalueheads",
    "intermediatesize ffnhiddensize ffndim ffnsize dff ninner mlpdim mlpsize "
    "ffnhiddendim mlphiddensize intermediatedim",
    "vocabsize nvocab vocab vocabularysize paddedvocabsize",
    "headdim dhead headsize kvchannels dkv",
    "numlocalexperts numexperts nexperts nroutedexperts moenumexperts experts",
    "numexpertspertok numexpertspertoken expertspertoken moetopk "
    "moeroutertopk nactivatedexperts",
    "moeintermediatesize moeffnhiddensize moeinterdim expertintermediatesize",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

std::string Fold(std::string_view name) {
  std::string folded;
  for (const char c : name) {
    if (absl::ascii_isalnum(c)) folded.push_back(absl::ascii_tolower(c));
  }
  return folded;
}

// Insertions, deletions, replacements and swaps of neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> last(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(last.begin(), last.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min(
          {last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
    before = std::exchange(last, row);
  }
  return last.back();
}

}  // namespace

bool CouldMean(std::string_view written, std::string_view key) {
  constexpr size_t kLongKey = 14;
  if (written.size() > 64) return false;
  const std::string folded = Fold(written);
  const std::string wanted = Fold(key);
  if (folded == wanted) return true;
  // With its underscores, so that v_head_dim is not taken for head_dim.
  const size_t slips = key.size() < kLongKey ? 1 : 2;
  if (written.size() <= key.size() + slips &&
      key.size() <= written.size() + slips &&
      EditDistance(absl::AsciiStrToLower(written), key) <= slips) {
    return true;
  }
  return std::ranges::any_of(kSynonyms, [&](std::string_view line) {
    if (line.find(wanted) == line.npos || line.find(folded) == line.npos) {
      return false;
    }
    const std::vector<std::string_view> names = absl::StrSplit(line, ' ');
    return std::ranges::count(names, wanted) > 0 &&
           std::ranges::count(names, folded) > 0;
  });
}

}  // namespace meshplan::model
