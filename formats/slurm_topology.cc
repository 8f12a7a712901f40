#include "formats/slurm_topology.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "formats/slurm_records.h"
#include "formats/slurm_yaml.h"
#include "meshplan/v1/placement.pb.h"

namespace meshplan {
namespace {

constexpr int kMaxIncludes = 1000;

std::string_view WithoutComment(std::string_view line) {
  return absl::StripTrailingAsciiWhitespace(line.substr(0, line.find('#')));
}

// A line of the other notations starts with a key and '=', or with Include.
bool IsYaml(std::string_view text) {
  for (const std::string_view whole : absl::StrSplit(text, '\n')) {
    const std::string_view line =
        absl::StripLeadingAsciiWhitespace(WithoutComment(whole));
    if (line.empty()) continue;
    const auto mark = std::ranges::find_if_not(line, absl::ascii_isalpha);
    return mark != line.end() && absl::StrContains("-[{%:", *mark);
  }
  return false;
}

// `Key=value` or `Key = "value"`, with keys in lower case.
absl::StatusOr<std::map<std::string, std::string>> ReadPairs(
    std::string_view text) {
  std::map<std::string, std::string> pairs;
  while (!(text = absl::StripLeadingAsciiWhitespace(text)).empty()) {
    const std::string_view word = text;
    const std::string_view key = text.substr(
        0, std::ranges::find_if_not(text, absl::ascii_isalpha) - text.begin());
    text = absl::StripLeadingAsciiWhitespace(text.substr(key.size()));
    if (!text.starts_with('=')) {
      return InvalidArgument(Quote(word), " is not Key=value");
    }
    text = absl::StripLeadingAsciiWhitespace(text.substr(1));
    const bool quoted = text.starts_with('"');
    const size_t end =
        quoted ? text.find('"', 1)
               : std::ranges::find_if(text, absl::ascii_isspace) - text.begin();
    if (end == std::string_view::npos) {
      return InvalidArgument(Quote(word), " lacks its closing quote");
    }
    if (!pairs
             .try_emplace(absl::AsciiStrToLower(key),
                          text.substr(quoted, end - quoted))
             .second) {
      return InvalidArgument(Quote(key), " is given twice");
    }
    text.remove_prefix(end + quoted);
  }
  return pairs;
}

// Reads topology.conf, and what scontrol prints, which has more keys.
class ConfReader {
 public:
  ConfReader(const SlurmOptions& options, SlurmRecords& records)
      : options_(options), records_(records) {}

  // `of_file` follows a line's number in errors.
  absl::Status Read(std::string_view text, std::string_view of_file) {
    const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
    for (size_t next = 0; next < lines.size();) {
      const std::string where = absl::StrCat("line ", next + 1, of_file);
      std::string record;
      for (bool goes_on = true; goes_on && next < lines.size(); ++next) {
        const std::string_view line = WithoutComment(lines[next]);
        goes_on = line.ends_with('\\');
        record += line.substr(0, line.size() - goes_on);
      }
      const std::vector<std::string> words =
          absl::StrSplit(record, absl::ByAsciiWhitespace(), absl::SkipEmpty());
      if (words.size() == 2 && absl::EqualsIgnoreCase(words[0], "include")) {
        MP_RETURN_IF_ERROR(Include(where, words[1]));
      } else if (!words.empty()) {
        MP_RETURN_IF_ERROR(At(where, AddRecord(where, record)));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Include(const std::string& where, const std::string& path) {
    if (!options_.include || ++includes_ > kMaxIncludes) {
      return InvalidArgument(
          where, ": cannot include ", Quote(path),
          options_.include ? "; does it include itself?" : "");
    }
    const absl::StatusOr<std::string> text = options_.include(path);
    MP_RETURN_IF_ERROR(At(where, text.status()));
    return Read(*text, absl::StrCat(" of ", Quote(path)));
  }

  absl::Status AddRecord(const std::string& where, std::string_view text) {
    MP_ASSIGN_OR_RETURN(auto pairs, ReadPairs(text));
    const auto take = [&](const char* key) {
      auto entry = pairs.extract(key);
      return entry ? std::move(entry.mapped()) : "";
    };
    const bool aggregated = pairs.contains("aggregatedblock");
    const bool block = pairs.contains("blockname");
    const std::string sizes = take("blocksizes") + take("blocksize");
    for (const std::string_view size :
         absl::StrSplit(sizes, ',', absl::SkipEmpty())) {
      MP_RETURN_IF_ERROR(records_.AddBlockSize(size));
    }
    if (pairs.empty() || aggregated) return absl::OkStatus();
    const std::string name = take(block ? "blockname" : "switchname");
    const std::string nodes = take("nodes");
    const std::string switches = block ? "" : take("switches");
    // scontrol gives the level, and above the leaves also the nodes below.
    const bool summed = !take("level").empty() && !switches.empty();
    take("linkspeed");
    take("blockindex");
    if (!pairs.empty()) {
      return InvalidArgument(
          "the key ", Quote(pairs.begin()->first),
          " is not known here; switches and blocks are read");
    }
    return block
               ? records_.AddBlock(where, name, nodes)
               : records_.AddSwitch(where, name, summed ? "" : nodes, switches);
  }

  const SlurmOptions& options_;
  SlurmRecords& records_;
  int includes_ = 0;
};

}  // namespace

absl::StatusOr<v1::Topology> ParseSlurmTopology(std::string_view text,
                                                const SlurmOptions& options) {
  SlurmRecords records;
  if (IsYaml(text)) {
    MP_RETURN_IF_ERROR(ReadSlurmYaml(text, options.topology_name, records));
  } else if (options.topology_name.empty()) {
    MP_RETURN_IF_ERROR(ConfReader(options, records).Read(text, ""));
  } else {
    return InvalidArgument("is no topology.yaml, so it has no topology ",
                           Quote(options.topology_name));
  }
  return records.ToTopology();
}

}  // namespace meshplan
