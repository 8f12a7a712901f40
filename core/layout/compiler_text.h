#ifndef MESHPLAN_CORE_LAYOUT_COMPILER_TEXT_H_
#define MESHPLAN_CORE_LAYOUT_COMPILER_TEXT_H_

#include <optional>
#include <span>
#include <string_view>

#include "core/base/violations.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"

namespace meshplan {

// Shardings as compiler dumps and errors show them.
enum class CompilerText {
  kXla,     // {devices=[2,1,4]<=[8] last_tile_dim_replicate}
  kShardy,  // #sdy.sharding<@mesh, [{"dp"}, {}]>
};

// By its first tokens. Nothing for what may be a JAX spec on `axes`.
std::optional<CompilerText> RecognizeCompilerText(std::string_view text,
                                                  std::span<const Axis> axes);

struct ShardingOnMesh {
  // The given one, with its axes split or regrouped where the text cuts through
  // them. A list of devices that follows no axes gives one axis to each dim.
  Mesh mesh;
  Sharding sharding;
};

// XLA's numbers are positions in `mesh`. Gives nothing if it adds a fault.
std::optional<ShardingOnMesh> ReadCompilerText(CompilerText kind,
                                               std::string_view text,
                                               const Mesh& mesh, int rank,
                                               Violations& violations);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_COMPILER_TEXT_H_
