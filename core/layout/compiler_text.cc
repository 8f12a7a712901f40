#include "core/layout/compiler_text.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "core/base/violations.h"
#include "core/layout/position_sharding.h"
#include "core/layout/scanner.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"

namespace meshplan {
namespace {

// Without the attribute around it: `mhlo.sharding = "..."` or `sharding=...`.
std::string_view ValueOf(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.ends_with('}') && Scanner(text).Consume('{')) {
    const std::string_view inner = text.substr(1, text.size() - 2);
    if (Scanner(inner).WordBefore('=').ends_with("sharding")) text = inner;
  }
  if (Scanner(text).WordBefore('=').ends_with("sharding")) {
    text.remove_prefix(text.find('=') + 1);
  }
  text = absl::StripAsciiWhitespace(text);
  if (text.size() > 2 && (text.starts_with("\"{") || text.starts_with("'{")) &&
      text.back() == text.front()) {
    text = text.substr(1, text.size() - 2);
  }
  return text;
}

void Report(const absl::Status& status, CompilerText kind,
            Violations& violations) {
  const char* const whose = kind == CompilerText::kXla ? "XLA's" : "Shardy's";
  if (absl::IsInvalidArgument(status)) {
    violations.Add("SYNTAX", "spec", "cannot read the spec as ", whose,
                   " sharding: ", status.message());
  } else {
    violations.Add(absl::IsUnimplemented(status) ? "UNSUPPORTED_SHARDING"
                                                 : "MESH_MISMATCH",
                   "spec", status.message());
  }
}

}  // namespace

std::optional<CompilerText> RecognizeCompilerText(std::string_view text,
                                                  std::span<const Axis> axes) {
  if (text.find_first_of("{<") == std::string_view::npos) return std::nullopt;
  Scanner scanner(ValueOf(text));
  if (scanner.At('#') || scanner.At('<') || scanner.At('@') ||
      Scanner(scanner).Word().starts_with("sdy.") ||
      !Scanner(scanner).WordBefore('<').empty()) {
    return CompilerText::kShardy;
  }
  if (scanner.Consume('[')) {
    return scanner.At('{') ? std::optional(CompilerText::kShardy)
                           : std::nullopt;
  }
  if (!scanner.Consume('{')) return std::nullopt;
  // Braces may also group the axes of a dim.
  const std::string_view word = scanner.Word();
  const bool is_keyword =
      std::ranges::find(axes, word, &Axis::name) == axes.end() &&
      (word == "replicated" || word == "unreduced" || word == "maximal" ||
       word == "manual" || word == "unknown");
  return is_keyword || scanner.At('=') || scanner.At('[') || scanner.At('{')
             ? std::optional(CompilerText::kXla)
             : std::nullopt;
}

std::optional<ShardingOnMesh> ReadCompilerText(CompilerText kind,
                                               std::string_view text,
                                               const Mesh& mesh, int rank,
                                               Violations& violations) {
  Scanner scanner(ValueOf(text));
  absl::StatusOr<PositionSharding> read =
      kind == CompilerText::kXla ? ParseHloSharding(scanner, mesh, rank)
                                 : ParseSdySharding(scanner, mesh);
  if (read.ok() && !scanner.AtEnd()) read = scanner.Expected("the end");
  if (!read.ok()) {
    Report(read.status(), kind, violations);
    return std::nullopt;
  }
  if (std::ssize(read->split) != rank) {
    violations.Add("RANK_MISMATCH", "spec", "the sharding is for ",
                   read->split.size(), " dims, but the shape has ", rank);
    return std::nullopt;
  }
  std::vector<PositionDigit> used = read->unreduced;
  for (const auto& digits : read->split) {
    used.insert(used.end(), digits.begin(), digits.end());
  }
  if (!FitOneMesh(used)) {
    violations.Add(
        "AXIS_REUSED", "spec",
        "two sub-axes overlap, or split their axis in different ways");
    return std::nullopt;
  }
  ShardingOnMesh result = {MeshFor(read->mesh, used), {}};
  for (const auto& digits : read->split) {
    result.sharding.split.push_back(AxesOf(result.mesh, digits));
  }
  result.sharding.partial = AxesOf(result.mesh, read->unreduced);
  // Both compilers pad a dim that its tiles do not divide.
  result.sharding.uneven = Uneven::kFlatCeil;
  return result;
}

}  // namespace meshplan
