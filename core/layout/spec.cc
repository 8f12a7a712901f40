#include "core/layout/spec.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/layout/layout.h"
#include "core/layout/scanner.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"

namespace meshplan {
namespace {

using Names = std::vector<std::string>;

// The axes of one dim.
struct Entry {
  Names names;
  std::map<std::string, Cut> cuts;
  bool needs_parts = false;
};

struct ParsedSpec {
  std::vector<Entry> dims;
  Entry unreduced;
  Entry reduced;  // Replicated; it matters only to gradients.
};

bool NamesCut(std::string_view word) {
  const std::string kind = absl::AsciiStrToLower(word);
  return kind == "parts" || kind == "plain" || kind == "strided" ||
         kind == "sizes";
}

// What follows "strided(" and the like.
absl::Status ParseCut(const std::string& kind, Scanner& scanner, Entry& entry) {
  const Scanner start = scanner;
  const std::string name(scanner.Word());
  std::vector<int64_t> numbers;
  if (scanner.Consume(',')) {
    MP_RETURN_IF_ERROR(scanner.Numbers(')', numbers));
  } else if (!scanner.Consume(')')) {
    return scanner.Expected("',' or ')'");
  }
  const bool fits = kind == "sizes"
                        ? !numbers.empty() && std::ranges::min(numbers) >= 0
                        : numbers.size() == (kind == "strided" ? 1 : 0);
  if (name.empty() || !fits) {
    return start.Expected(
        "parts(axis), plain(axis), strided(axis, factor) or sizes(axis, size, "
        "...) with no negative size");
  }
  entry.names.push_back(name);
  if (kind == "parts") {
    entry.needs_parts = true;
  } else {
    entry.cuts[name] = kind == "sizes"     ? Cut::OfSizes(numbers)
                       : kind == "strided" ? Cut{.split_factor = numbers[0]}
                                           : Cut();
  }
  return absl::OkStatus();
}

// An axis, None, or axes in brackets.
absl::StatusOr<Entry> ParseEntry(Scanner& scanner, std::span<const Axis> axes) {
  Entry entry;
  const std::optional<char> close = scanner.Open();
  const auto read_name = [&]() -> absl::Status {
    const std::string_view word = scanner.Word();
    if (word.empty()) return scanner.Expected("an axis name or None");
    if (NamesCut(word) && scanner.Consume('(')) {
      return ParseCut(absl::AsciiStrToLower(word), scanner, entry);
    }
    const bool is_axis =
        std::ranges::find(axes, word, &Axis::name) != axes.end();
    if (!is_axis && Unqualified(word) == "unconstrained") {
      return InvalidArgument(
          "an UNCONSTRAINED dim has no layout until JAX has compiled it");
    }
    if (int64_t number = 0; !is_axis && absl::SimpleAtoi(word, &number)) {
      return InvalidArgument("expected an axis name, not the number ", number,
                             "; MindSpore's numbers go in tensor_map");
    }
    if (is_axis || !absl::EqualsIgnoreCase(word, "None")) {
      entry.names.emplace_back(word);
    } else if (close) {
      return InvalidArgument(
          "brackets group the axes of one dim, so None cannot stand in them; "
          "write 'dp, None' or 'P(dp, None)'");
    }
    return absl::OkStatus();
  };
  MP_RETURN_IF_ERROR(close ? scanner.List(close, read_name) : read_name());
  return entry;
}

std::string FormatAxis(const Layout& layout, int dim, int axis) {
  const std::string& name = layout.mesh().name(axis);
  const Cut* cut = layout.sharding().CutOf(axis);
  if (!cut) {
    const bool by_parts = !layout.IsPlain(dim) &&
                          !layout.tensor().PartsOf(dim).empty() &&
                          layout.mesh().size(axis) > 1;
    return by_parts ? absl::StrCat("parts(", name, ")") : name;
  }
  if (cut->IsPlain()) return absl::StrCat("plain(", name, ")");
  if (cut->bounds.empty()) {
    return absl::StrCat("strided(", name, ", ", cut->split_factor, ")");
  }
  return absl::StrCat("sizes(", name, ", ", absl::StrJoin(cut->Sizes(), ", "),
                      ")");
}

std::string FormatEntry(const Names& axes) {
  if (axes.empty()) return "None";
  return axes.size() == 1 ? axes[0] : "(" + absl::StrJoin(axes, ", ") + ")";
}

absl::StatusOr<ParsedSpec> Parse(std::string_view text,
                                 std::span<const Axis> axes) {
  Scanner scanner(text);
  std::optional<char> close;
  if (const std::string_view call = Scanner(scanner).WordBefore('(');
      !call.empty() && !NamesCut(call)) {
    scanner.WordBefore('(');
    const std::string name = Unqualified(call);
    if (name != "p" && name != "partitionspec") {
      return InvalidArgument("expected P(...) or PartitionSpec(...), not ",
                             Quote(call),
                             "; Shard(0) and the like go in placements");
    }
    close = ')';
  }
  ParsedSpec spec;
  MP_RETURN_IF_ERROR(scanner.List(close, [&]() -> absl::Status {
    const std::string_view keyword = scanner.WordBefore('=');
    if (!keyword.empty() && keyword != "unreduced" && keyword != "reduced") {
      return InvalidArgument("unknown keyword ", Quote(keyword));
    }
    Entry& entry = keyword.empty()        ? spec.dims.emplace_back()
                   : keyword == "reduced" ? spec.reduced
                                          : spec.unreduced;
    MP_ASSIGN_OR_RETURN(entry, ParseEntry(scanner, axes));
    if (!keyword.empty() && (entry.needs_parts || !entry.cuts.empty())) {
      return InvalidArgument(keyword, " takes only the names of axes");
    }
    return absl::OkStatus();
  }));
  if (!scanner.AtEnd()) return scanner.Expected("the end");
  return spec;
}

}  // namespace

Sharding ReadSpec(std::string_view text, std::span<const Axis> axes,
                  const TensorDescription& tensor, Violations& violations) {
  const int rank = tensor.shape.size();
  Sharding sharding = {std::vector<AxisList>(rank)};
  const absl::StatusOr<ParsedSpec> spec = Parse(text, axes);
  if (!spec.ok()) {
    violations.Add("SYNTAX", "spec",
                   "cannot read the spec: ", spec.status().message());
    return sharding;
  }
  if (std::ssize(spec->dims) > rank) {
    violations.Add(
        "RANK_MISMATCH", "spec", "the spec has ", spec->dims.size(),
        " entries for ", rank,
        " dims; put the axes of one dim in brackets, as in '(dp, tp)'");
  }
  for (int dim = 0; dim < std::ssize(spec->dims); ++dim) {
    const auto& [names, cuts, needs_parts] = spec->dims[dim];
    AxisList found = FindAxes(axes, names, "spec", violations);
    if (dim >= rank) continue;
    for (const int axis : found) {
      if (const auto cut = cuts.find(axes[axis].name); cut != cuts.end()) {
        sharding.cuts[axis] = cut->second;
      }
    }
    if (needs_parts &&
        std::ranges::count(tensor.parts, dim, &DimPart::dim) == 0) {
      violations.Add("BAD_CUT", "spec", "parts(...) stands on dim ", dim,
                     ", which has no parts; give them in `parts`");
    }
    sharding.split[dim] = std::move(found);
  }
  sharding.partial = FindAxes(axes, spec->unreduced.names, "spec", violations);
  FindAxes(axes, spec->reduced.names, "spec", violations);
  return sharding;
}

std::string FormatSpec(const Mesh& mesh, std::span<const AxisList> split) {
  return absl::StrJoin(split, ", ",
                       [&](std::string* out, const AxisList& axes) {
                         absl::StrAppend(out, FormatEntry(mesh.NamesOf(axes)));
                       });
}

std::string FormatSpec(const Layout& layout) {
  std::string spec;
  for (int dim = 0; dim < layout.rank(); ++dim) {
    Names axes;
    for (const int axis : layout.split(dim)) {
      axes.push_back(FormatAxis(layout, dim, axis));
    }
    absl::StrAppend(&spec, dim == 0 ? "" : ", ", FormatEntry(axes));
  }
  return spec;
}

}  // namespace meshplan
