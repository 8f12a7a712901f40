#ifndef MESHPLAN_CORE_RESHARD_PLAIN_VIEW_H_
#define MESHPLAN_CORE_RESHARD_PLAIN_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/reshard/route.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::reshard {

// Shows the search two layouts of one mesh as plain layouts of another tensor,
// so that a route found there holds for the real one. The layouts are
// simplified, and have no axes of size 1 on their dims.
class PlainView {
 public:
  PlainView(const Layout& source, const Layout& target);

  // Both layouts on a mesh whose axes are split so that more dims can be shown.
  static std::pair<Layout, Layout> SplitAxes(const Layout& source,
                                             const Layout& target);

  bool ShowsAsItIs(int dim) const { return dims_[dim].kind == Kind::kAsItIs; }
  // A hidden dim keeps the first axes that cut it alike in both layouts. The
  // others must leave it before the search begins, and come back after it.
  bool Hides(int dim) const { return dims_[dim].kind == Kind::kHidden; }
  size_t kept_axes(int dim) const { return dims_[dim].kept.size(); }

  // For the two layouts once that is so. `links` are by axis, or none.
  absl::StatusOr<ReshardTask> Task(const Layout& source, const Layout& target,
                                   std::vector<Link> links) const;

  // The real mesh, with the axes split as `factoring` splits the task's.
  Mesh SplitMesh(std::vector<std::vector<int64_t>> factoring) const;

  // The real layout on that mesh, for a sharding of the task.
  absl::StatusOr<Layout> Fold(const Mesh& mesh, const Sharding& shown) const;

 private:
  enum class Kind {
    kAsItIs,
    kByParts,   // As one dim, of the pieces that every part divides into.
    kByDigits,  // As several dims, so that each is cut plainly.
    kHidden,
  };
  struct Dim {
    Kind kind = Kind::kHidden;
    Shape sizes = {};
    std::vector<DimPart> parts = {};
    AxisList kept = {};
  };

  Dim Choose(const Layout& target, int dim, bool even) const;
  absl::StatusOr<Layout> Show(const Layout& layout, const Mesh& mesh) const;

  Layout source_;
  std::vector<Dim> dims_;
  bool even_;
  AxisList whole_axes_;
};

}  // namespace meshplan::reshard

#endif  // MESHPLAN_CORE_RESHARD_PLAIN_VIEW_H_
