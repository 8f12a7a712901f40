// The grammar is that of HloSharding::Print in OpenXLA.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/layout/position_sharding.h"
#include "core/layout/scanner.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"

namespace meshplan {
namespace {

using Digits = std::vector<PositionDigit>;
using Numbers = std::vector<int64_t>;

struct Tiling {
  Numbers tiles;  // For each dim, then for each subgroup.
  // The devices in the tiles' order: listed, or as a transposed iota.
  Numbers listed;
  Numbers iota_shape;
  Numbers transpose;
  std::vector<std::string_view> subgroups;
};

absl::Status ParseBracketed(Scanner& scanner, char open, char close,
                            Numbers& numbers) {
  MP_RETURN_IF_ERROR(scanner.Expect(open));
  return scanner.Numbers(close, numbers);
}

// What follows "devices=".
absl::StatusOr<Tiling> ParseTiling(Scanner& scanner) {
  Tiling tiling;
  MP_RETURN_IF_ERROR(ParseBracketed(scanner, '[', ']', tiling.tiles));
  if (scanner.Consume('<')) {
    MP_RETURN_IF_ERROR(scanner.Expect('='));
    MP_RETURN_IF_ERROR(ParseBracketed(scanner, '[', ']', tiling.iota_shape));
    if (scanner.ConsumeWord("T")) {
      MP_RETURN_IF_ERROR(ParseBracketed(scanner, '(', ')', tiling.transpose));
    } else {
      tiling.transpose.resize(tiling.iota_shape.size());
      std::iota(tiling.transpose.begin(), tiling.transpose.end(), 0);
    }
  } else {
    do {
      MP_RETURN_IF_ERROR(scanner.Number(tiling.listed.emplace_back()));
    } while (scanner.Consume(','));
  }
  if (scanner.ConsumeWord("last_tile_dim_replicate")) {
    tiling.subgroups = {"replicated"};
  } else if (scanner.ConsumeWord("last_tile_dims")) {
    MP_RETURN_IF_ERROR(scanner.Expect('='));
    MP_RETURN_IF_ERROR(scanner.Expect('{'));
    MP_RETURN_IF_ERROR(scanner.List('}', [&] {
      const std::string_view word =
          tiling.subgroups.emplace_back(scanner.Word());
      return word.empty() ? scanner.Expected("a name") : absl::OkStatus();
    }));
  }
  return tiling;
}

absl::Status NoLayout(std::string_view kind) {
  return absl::UnimplementedError(absl::StrCat(
      "XLA's ", Quote(kind), " is no layout: ",
      kind == "maximal" ? "one device has the tensor, so give a mesh of just it"
      : kind == "manual"
          ? "inside shard_map each device has a tensor of its own"
          : "it does not say which device holds what"));
}

bool IsPermutation(Numbers numbers, int64_t count) {
  std::ranges::sort(numbers);
  return std::ssize(numbers) == count &&
         (count == 0 || (numbers[0] == 0 && numbers.back() == count - 1)) &&
         std::ranges::adjacent_find(numbers) == numbers.end();
}

absl::Status Check(const Tiling& tiling, const Mesh& mesh) {
  const auto count_of = [](const Numbers& sizes) {
    const bool sized =
        std::ranges::all_of(sizes, [](int64_t n) { return n > 0; });
    return sized ? CheckedProduct(sizes) : std::nullopt;
  };
  const std::optional<int64_t> count = count_of(tiling.tiles);
  if (!count || tiling.subgroups.size() > tiling.tiles.size()) {
    return InvalidArgument(
        "the tiles must be positive, one for each dim and subgroup");
  }
  if (tiling.listed.empty()
          ? count_of(tiling.iota_shape) != count ||
                !IsPermutation(tiling.transpose, std::ssize(tiling.iota_shape))
          : !IsPermutation(tiling.listed, *count)) {
    return InvalidArgument("its devices are not 0 to ", *count - 1,
                           ", each once");
  }
  if (*count != mesh.device_count()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the sharding is for ", *count, " devices, but ",
                     FormatAxes(mesh.axes()), " has ", mesh.device_count()));
  }
  for (const std::string_view kind : tiling.subgroups) {
    if (kind != "replicated" && kind != "unreduced") return NoLayout(kind);
  }
  return absl::OkStatus();
}

Digits DigitsOfIota(const Tiling& tiling) {
  Numbers strides(tiling.iota_shape.size(), 1);
  for (size_t i = strides.size(); i-- > 1;) {
    strides[i - 1] = strides[i] * tiling.iota_shape[i];
  }
  Digits digits;
  for (const int64_t i : tiling.transpose) {
    AppendDigit({tiling.iota_shape[i], strides[i]}, digits);
  }
  return digits;
}

// The transposed iota that a permutation is, if it is one.
std::optional<Digits> DigitsOfList(const Numbers& listed) {
  if (listed[0] != 0) return std::nullopt;
  Digits digits;
  for (int64_t step = 1; step < std::ssize(listed);) {
    // The first `step` devices repeat, shifted, for as long as the digit runs.
    const int64_t stride = listed[step];
    int64_t end = step;
    while (end < std::ssize(listed) &&
           listed[end] == listed[end - step] + stride) {
      ++end;
    }
    if (end < 2 * step) return std::nullopt;
    digits.insert(digits.begin(), {end / step, stride});
    step *= end / step;
  }
  return digits;
}

// Gives each dim of the tiles its digits, unless one ends amid a digit.
bool Deal(Digits digits, const Numbers& tiles, std::vector<Digits>& dealt) {
  dealt.clear();
  auto digit = digits.begin();
  for (int64_t room : tiles) {
    for (dealt.emplace_back(); room > 1;) {
      const int64_t taken = std::min(room, digit->size);
      if (room % taken != 0 || digit->size % taken != 0) return false;
      room /= taken;
      digit->size /= taken;
      dealt.back().push_back({taken, digit->stride * digit->size});
      if (digit->size == 1) ++digit;
    }
  }
  return true;
}

// A mesh in the listed order, with an axis for each dim of several tiles.
absl::StatusOr<Mesh> MeshOfTiles(const Tiling& tiling, const Mesh& mesh) {
  if (tiling.listed.empty()) {
    return absl::UnimplementedError(
        "the tiles end amid the dims of the iota, so they follow no mesh axes; "
        "list the devices instead");
  }
  std::vector<Axis> axes;
  for (size_t i = 0; i < tiling.tiles.size(); ++i) {
    if (tiling.tiles[i] > 1)
      axes.push_back({absl::StrCat("tile", i), tiling.tiles[i]});
  }
  Numbers ids = tiling.listed;
  for (int64_t& id : ids) id = mesh.DeviceAt(id);
  return Mesh::Create(std::move(axes), ids);
}

absl::StatusOr<PositionSharding> Resolve(const Tiling& tiling,
                                         const Mesh& mesh) {
  MP_RETURN_IF_ERROR(Check(tiling, mesh));
  const std::optional<Digits> digits = tiling.listed.empty()
                                           ? DigitsOfIota(tiling)
                                           : DigitsOfList(tiling.listed);
  PositionSharding sharding = {mesh, {}};
  if (!digits || !Deal(*digits, tiling.tiles, sharding.split)) {
    MP_ASSIGN_OR_RETURN(sharding.mesh, MeshOfTiles(tiling, mesh));
    Deal(DigitsOfAxes(sharding.mesh), tiling.tiles, sharding.split);
  }
  const size_t rank = tiling.tiles.size() - tiling.subgroups.size();
  for (size_t i = 0; i < tiling.subgroups.size(); ++i) {
    if (tiling.subgroups[i] != "unreduced") continue;
    const Digits& group = sharding.split[rank + i];
    sharding.unreduced.insert(sharding.unreduced.end(), group.begin(),
                              group.end());
  }
  sharding.split.resize(rank);
  return sharding;
}

}  // namespace

absl::StatusOr<PositionSharding> ParseHloSharding(Scanner& scanner,
                                                  const Mesh& mesh, int rank) {
  MP_RETURN_IF_ERROR(scanner.Expect('{'));
  if (scanner.At('{')) {
    return absl::UnimplementedError(
        "this is the sharding of a tuple; give that of one of its tensors");
  }
  for (const char* kind : {"maximal", "manual", "unknown"}) {
    if (scanner.ConsumeWord(kind)) return NoLayout(kind);
  }
  std::optional<Tiling> tiling;
  PositionSharding whole = {mesh, std::vector<Digits>(rank)};
  if (scanner.ConsumeWord("devices")) {
    MP_RETURN_IF_ERROR(scanner.Expect('='));
    MP_ASSIGN_OR_RETURN(tiling, ParseTiling(scanner));
  } else if (scanner.ConsumeWord("unreduced")) {
    whole.unreduced = {{mesh.device_count(), 1}};
  } else if (!scanner.ConsumeWord("replicated")) {
    return scanner.Expected("devices=[...], replicated or unreduced");
  }
  // It only says where in the program the sharding came from.
  if (scanner.ConsumeWord("metadata")) scanner.SkipToLast('}');
  MP_RETURN_IF_ERROR(scanner.Expect('}'));
  return tiling ? Resolve(*tiling, mesh) : whole;
}

}  // namespace meshplan
