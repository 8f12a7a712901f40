#ifndef MESHPLAN_CORE_TESTING_LAYOUTS_H_
#define MESHPLAN_CORE_TESTING_LAYOUTS_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"
#include "core/testing/testing.h"

namespace meshplan {

// Flat row-major indices, ascending.
using Elements = std::vector<int64_t>;

Elements ElementsOf(const Shape& shape, const Box& box);

// The per-element model of a layout, which shares no code with Layout's cuts.
struct Holdings {
  explicit Holdings(const Layout& layout);
  bool operator==(const Holdings&) const = default;

  std::map<int64_t, Elements> elements;  // By device id.
  std::map<int64_t, std::set<int64_t>>
      summands;  // Whom each device reduces with.
  // The same along the axes of each reduction but the sum, where they are not
  // of size 1.
  std::map<std::pair<Reduction, int64_t>, std::set<int64_t>> other_terms;
};

// From a mesh such as "dp=2,tp=4".
Mesh TestMesh(const std::string& axes,
              const std::vector<int64_t>& device_ids = {});
Layout TestLayout(const std::string& axes, const Shape& shape,
                  const std::string& spec, Uneven uneven = Uneven::kReject);

Mesh RandomMesh(Random& random, int max_rank, int max_size);
// The same axes over a shuffle of the same devices.
Mesh Shuffled(Random& random, const Mesh& mesh);
// With kReject, only axes that divide are used.
Layout RandomLayout(Random& random, const Mesh& mesh, const Shape& shape,
                    Uneven uneven, bool partial = false);
// The same, with any of parts, strided cuts, sizes and reductions.
Layout RandomGeneralLayout(Random& random, const Mesh& mesh, const Shape& shape,
                           Uneven uneven, bool partial = false);
Uneven RandomUneven(Random& random);

// For a failed test's message.
std::string Describe(const Layout& layout);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_TESTING_LAYOUTS_H_
