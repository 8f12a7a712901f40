#include "core/testing/layouts.h"

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/arithmetic.h"
#include "core/base/text.h"
#include "core/layout/description.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/layout/spec.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"
#include "core/testing/testing.h"

namespace meshplan {
namespace {

// Keeps the `index`th of `count` chunks, as torch.chunk makes them.
void KeepChunk(Elements& indices, int64_t count, int64_t index) {
  const int64_t chunk = (std::ssize(indices) + count - 1) / count;
  Elements kept;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (i / chunk == index) kept.push_back(indices[i]);
  }
  indices = kept;
}

Elements Extend(const Elements& outer, int64_t size, const Elements& inner) {
  Elements flat;
  for (int64_t major : outer) {
    for (int64_t minor : inner) flat.push_back(major * size + minor);
  }
  return flat;
}

Elements Count(Range range) {
  Elements indices(range.size());
  std::iota(indices.begin(), indices.end(), range.begin);
  return indices;
}

void KeepByRule(const Layout& layout, const AxisList& axes, int64_t position,
                Elements& indices) {
  const Mesh& mesh = layout.mesh();
  int64_t index = 0;
  for (int axis : axes) {
    index = index * mesh.size(axis) + mesh.Coordinate(position, axis);
    if (layout.uneven() != Uneven::kFlatCeil) {
      KeepChunk(indices, mesh.size(axis), mesh.Coordinate(position, axis));
    }
  }
  if (layout.uneven() == Uneven::kFlatCeil) {
    KeepChunk(indices, mesh.SizeOf(axes), index);
  }
}

Elements KeptByCut(const Elements& indices, const Cut& cut, int64_t count,
                   int64_t index) {
  if (!cut.bounds.empty()) {
    return {indices.begin() + cut.bounds[index],
            indices.begin() + cut.bounds[index + 1]};
  }
  Elements kept;
  for (int64_t i = 0; i < cut.split_factor; ++i) {
    Elements chunk = indices;
    KeepChunk(chunk, cut.split_factor, i);
    KeepChunk(chunk, count, index);
    kept.insert(kept.end(), chunk.begin(), chunk.end());
  }
  return kept;
}

Elements IndicesOf(const Layout& layout, int dim, int64_t position) {
  const AxisList& axes = layout.split(dim);
  auto next = axes.begin();
  const auto axes_without_cuts = [&] {
    AxisList run;
    while (next != axes.end() && !layout.sharding().CutOf(*next))
      run.push_back(*next++);
    return run;
  };
  std::vector<DimPart> parts(layout.tensor().PartsOf(dim).begin(),
                             layout.tensor().PartsOf(dim).end());
  if (parts.empty()) parts = {{dim, layout.shape()[dim]}};
  const AxisList first = axes_without_cuts();
  Elements indices;
  int64_t begin = 0;
  for (const DimPart& part : parts) {
    Elements units = Count({0, part.size / part.unit});
    KeepByRule(layout, first, position, units);
    for (int64_t index : Extend(units, part.unit, Count({0, part.unit}))) {
      indices.push_back(begin + index);
    }
    begin += part.size;
  }
  while (next != axes.end()) {
    const int axis = *next++;
    indices = KeptByCut(indices, *layout.sharding().CutOf(axis),
                        layout.mesh().size(axis),
                        layout.mesh().Coordinate(position, axis));
    KeepByRule(layout, axes_without_cuts(), position, indices);
  }
  return indices;
}

// `count` sizes that add up to `total`.
Shape RandomSizes(Random& random, int64_t total, int64_t count) {
  Shape sizes(count);
  while (total-- > 0) ++sizes[random.Between(0, count - 1)];
  return sizes;
}

int64_t RandomDivisor(Random& random, int64_t number) {
  return std::gcd(number, random.Pick<int64_t>({1, 2, 2, 3, 4}));
}

void AddRandomParts(Random& random, int dim, TensorDescription& tensor) {
  const int64_t size = tensor.shape[dim];
  const int64_t grain = RandomDivisor(random, size);
  const int64_t equal = RandomDivisor(random, size / grain);
  for (const int64_t grains :
       random.OneIn(2)
           ? Shape(equal, size / grain / equal)
           : RandomSizes(random, size / grain, random.Between(2, 3))) {
    tensor.parts.push_back({dim, grains * grain, random.OneIn(2) ? grain : 1});
  }
}

}  // namespace

Elements ElementsOf(const Shape& shape, const Box& box) {
  Elements flat = {0};
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    flat = Extend(flat, shape[dim], Count(box[dim]));
  }
  return flat;
}

Holdings::Holdings(const Layout& layout) {
  const Mesh& mesh = layout.mesh();
  std::map<int64_t, std::set<int64_t>> groups;
  for (int64_t position = 0; position < mesh.device_count(); ++position) {
    Elements flat = {0};
    for (int dim = 0; dim < layout.rank(); ++dim) {
      flat =
          Extend(flat, layout.shape()[dim], IndicesOf(layout, dim, position));
    }
    elements[mesh.DeviceAt(position)] = flat;
    int64_t first = position;
    for (int axis : layout.partial()) {
      first -= mesh.Coordinate(position, axis) * mesh.stride(axis);
    }
    groups[first].insert(mesh.DeviceAt(position));
    for (const auto& [axis, reduction] : layout.sharding().reductions) {
      if (mesh.size(axis) == 1) continue;
      std::set<int64_t>& terms =
          other_terms[{reduction, mesh.DeviceAt(position)}];
      if (terms.empty()) terms = {mesh.DeviceAt(position)};
      for (const int64_t device : std::set(terms)) {
        const int64_t at = mesh.FindDevice(device).value();
        for (int64_t i = 0; i < mesh.size(axis); ++i) {
          terms.insert(mesh.DeviceAt(at + (i - mesh.Coordinate(at, axis)) *
                                              mesh.stride(axis)));
        }
      }
    }
  }
  for (const auto& [first, group] : groups) {
    for (int64_t device : group) summands[device] = group;
  }
}

Mesh TestMesh(const std::string& axes, const std::vector<int64_t>& device_ids) {
  std::vector<Axis> parsed;
  for (std::string_view axis : absl::StrSplit(axes, ',', absl::SkipEmpty())) {
    const std::vector<std::string> parts = absl::StrSplit(axis, '=');
    parsed.push_back({parts[0], std::stoll(parts[1])});
  }
  return Mesh::Create(parsed, device_ids).value();
}

Layout TestLayout(const std::string& axes, const Shape& shape,
                  const std::string& spec, Uneven uneven) {
  return MakeLayout(TestMesh(axes),
                    {.tensor = {shape}, .spec = spec, .uneven = uneven})
      .value();
}

Mesh RandomMesh(Random& random, int max_rank, int max_size) {
  std::vector<Axis> axes(random.Between(1, max_rank));
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i] = {std::string(1, 'a' + i), random.Between(1, max_size)};
  }
  return Mesh::Create(axes).value();
}

Mesh Shuffled(Random& random, const Mesh& mesh) {
  std::vector<int64_t> ids(mesh.device_count());
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = mesh.DeviceAt(i);
  random.Shuffle(ids);
  return Mesh::Create(mesh.axes(), ids).value();
}

Layout RandomLayout(Random& random, const Mesh& mesh, const Shape& shape,
                    Uneven uneven, bool partial) {
  AxisList axes(mesh.rank());
  std::iota(axes.begin(), axes.end(), 0);
  random.Shuffle(axes);
  Sharding sharding = {std::vector<AxisList>(shape.size()), {}, uneven};
  for (int axis : axes) {
    if (partial && random.OneIn(4)) {
      sharding.partial.push_back(axis);
    } else if (!shape.empty() && !random.OneIn(4)) {
      const int dim = random.Between(0, shape.size() - 1);
      AxisList& split = sharding.split[dim];
      if (uneven != Uneven::kReject ||
          shape[dim] % (mesh.SizeOf(split) * mesh.size(axis)) == 0) {
        split.push_back(axis);
      }
    }
  }
  return Layout::Create(mesh, TensorType::Create({shape}).value(), sharding)
      .value();
}

Layout RandomGeneralLayout(Random& random, const Mesh& mesh, const Shape& shape,
                           Uneven uneven, bool partial) {
  // Many draws are invalid. The last resort is a plain layout.
  for (int tries = 0; tries < 30; ++tries) {
    Sharding sharding =
        RandomLayout(random, mesh, shape, uneven, partial).sharding();
    TensorDescription tensor = {shape};
    for (int dim = 0; dim < std::ssize(shape); ++dim) {
      if (random.OneIn(4)) continue;
      const bool has_parts = random.OneIn(2);
      if (has_parts) AddRandomParts(random, dim, tensor);
      int64_t length = shape[dim];
      for (const int axis : sharding.split[dim]) {
        if (random.OneIn(6)) {
          sharding.cuts[axis] =
              Cut::OfSizes(RandomSizes(random, length, mesh.size(axis)));
        } else if (!has_parts || random.OneIn(3)) {
          sharding.cuts[axis].split_factor = random.Between(1, 4);
        }
        length /= mesh.size(axis);
      }
    }
    for (const int axis : sharding.partial) {
      sharding.reductions[axis] = random.Pick<Reduction>(
          {Reduction::kSum, Reduction::kAvg, Reduction::kAvg, Reduction::kMax,
           Reduction::kMin, Reduction::kProduct});
    }
    const absl::StatusOr<Layout> layout =
        Layout::Create(mesh, TensorType::Create(tensor).value(), sharding);
    if (layout.ok()) return *layout;
  }
  return RandomLayout(random, mesh, shape, uneven, partial);
}

Uneven RandomUneven(Random& random) {
  return random.Pick<Uneven>(
      {Uneven::kReject, Uneven::kNestedCeil, Uneven::kFlatCeil});
}

std::string Describe(const Layout& layout) {
  std::string details;
  for (const auto& [dim, size, unit] : layout.tensor().parts()) {
    absl::StrAppend(&details, " part ", dim, ":", size, "/", unit);
  }
  for (const auto& [axis, reduction] : layout.sharding().reductions) {
    absl::StrAppend(&details, " ", axis, ":", NameOf(reduction));
  }
  return absl::StrCat("{", FormatAxes(layout.mesh().axes()), " ids ",
                      FormatList(layout.mesh().listed_ids()), " shape ",
                      FormatList(layout.shape()), " spec ", FormatSpec(layout),
                      " partial ", absl::StrJoin(layout.partial(), ","),
                      " uneven ", layout.uneven(), details, "}");
}

}  // namespace meshplan
