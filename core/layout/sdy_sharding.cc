// The grammar is that of TensorShardingAttr in Shardy's sdy dialect.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/layout/position_sharding.h"
#include "core/layout/scanner.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"

namespace meshplan {
namespace {

using Digits = std::vector<PositionDigit>;

class SdyParser {
 public:
  SdyParser(Scanner& scanner, const Mesh& mesh)
      : scanner_(scanner), mesh_(mesh) {}

  absl::StatusOr<PositionSharding> Run() {
    scanner_.Consume('#');
    const bool per_value = scanner_.ConsumeWord("sdy.sharding_per_value");
    if (per_value) {
      MP_RETURN_IF_ERROR(scanner_.Expect('<'));
      MP_RETURN_IF_ERROR(scanner_.Expect('['));
    }
    scanner_.ConsumeWord("sdy.sharding");
    const bool bracketed = scanner_.Consume('<');
    MP_RETURN_IF_ERROR(ParseMesh());
    MP_ASSIGN_OR_RETURN(PositionSharding sharding, ParseDims());
    if (bracketed) MP_RETURN_IF_ERROR(scanner_.Expect('>'));
    if (per_value) {
      if (scanner_.At(',')) {
        return absl::UnimplementedError(
            "these are the shardings of several results; give that of one");
      }
      MP_RETURN_IF_ERROR(scanner_.Expect(']'));
      MP_RETURN_IF_ERROR(scanner_.Expect('>'));
    }
    // Only text that was read to its end is judged.
    if (scanner_.AtEnd()) MP_RETURN_IF_ERROR(mismatch_);
    return sharding;
  }

 private:
  template <typename... Parts>
  void Mismatch(const Parts&... why) {
    mismatch_.Update(absl::FailedPreconditionError(absl::StrCat(why...)));
  }

  // `@mesh,` or `mesh<["dp"=2]>,` or nothing.
  absl::Status ParseMesh() {
    if (scanner_.Consume('@')) {
      scanner_.Word();
      return scanner_.Expect(',');
    }
    if (!scanner_.ConsumeWord("mesh")) return absl::OkStatus();
    MP_RETURN_IF_ERROR(scanner_.Expect('<'));
    MP_RETURN_IF_ERROR(scanner_.Expect('['));
    std::vector<Axis> axes;
    MP_RETURN_IF_ERROR(scanner_.List(']', [&] {
      Axis& axis =
          axes.emplace_back(Axis{std::string(scanner_.WordBefore('='))});
      return axis.name.empty() ? scanner_.Expected("\"axis\"=size")
                               : scanner_.Number(axis.size);
    }));
    if (axes != mesh_.axes()) {
      Mismatch("the sharding is on ", FormatAxes(axes), ", but the mesh is ",
               FormatAxes(mesh_.axes()));
    }
    MP_RETURN_IF_ERROR(scanner_.Expect('>'));
    return scanner_.Expect(',');
  }

  absl::StatusOr<PositionSharding> ParseDims() {
    PositionSharding sharding = {mesh_, {}};
    MP_RETURN_IF_ERROR(scanner_.Expect('['));
    MP_RETURN_IF_ERROR(scanner_.List(']', [&]() -> absl::Status {
      MP_RETURN_IF_ERROR(ParseAxes(sharding.split.emplace_back()));
      // A priority, such as p1, only orders propagation.
      int64_t priority = 0;
      if (const std::string_view word = Scanner(scanner_).Word();
          word.starts_with('p') &&
          absl::SimpleAtoi(word.substr(1), &priority)) {
        scanner_.Word();
      }
      return absl::OkStatus();
    }));
    Digits replicated;
    while (scanner_.Consume(',')) {
      const bool unreduced = scanner_.ConsumeWord("unreduced");
      if (!unreduced && !scanner_.ConsumeWord("replicated")) {
        return scanner_.Expected("replicated={...} or unreduced={...}");
      }
      MP_RETURN_IF_ERROR(scanner_.Expect('='));
      MP_RETURN_IF_ERROR(
          ParseAxes(unreduced ? sharding.unreduced : replicated));
    }
    return sharding;
  }

  // An open dim, `{"dp", ?}`, is cut by the axes that it has so far.
  absl::Status ParseAxes(Digits& digits) {
    MP_RETURN_IF_ERROR(scanner_.Expect('{'));
    return scanner_.List('}', [&] {
      return scanner_.Consume('?') ? absl::OkStatus() : ParseAxis(digits);
    });
  }

  // `"x"`, or `"x":(m)k` for the factor k of x that comes after a factor m.
  absl::Status ParseAxis(Digits& digits) {
    const std::string_view name = scanner_.Word();
    if (name.empty()) return scanner_.Expected("an axis name");
    int64_t before = 1;
    int64_t size = 0;
    const bool is_part = scanner_.Consume(':');
    if (is_part) {
      MP_RETURN_IF_ERROR(scanner_.Expect('('));
      MP_RETURN_IF_ERROR(scanner_.Number(before));
      MP_RETURN_IF_ERROR(scanner_.Expect(')'));
      MP_RETURN_IF_ERROR(scanner_.Number(size));
    }
    const std::vector<Axis>& axes = mesh_.axes();
    const int axis = std::ranges::find(axes, name, &Axis::name) - axes.begin();
    if (axis == mesh_.rank()) {
      Mismatch("the mesh has no axis ", Quote(name), "; its axes are ",
               FormatAxes(axes));
      return absl::OkStatus();
    }
    const int64_t whole = mesh_.size(axis);
    if (!is_part) size = whole;
    if (before < 1 || size < 1 || whole % before != 0 ||
        whole / before % size != 0) {
      Mismatch("axis ", Quote(name), " of size ", whole, " has no sub-axis (",
               before, ")", size);
    } else {
      digits.push_back({size, mesh_.stride(axis) * (whole / before / size)});
    }
    return absl::OkStatus();
  }

  Scanner& scanner_;
  const Mesh& mesh_;
  absl::Status mismatch_;
};

}  // namespace

absl::StatusOr<PositionSharding> ParseSdySharding(Scanner& scanner,
                                                  const Mesh& mesh) {
  return SdyParser(scanner, mesh).Run();
}

}  // namespace meshplan
