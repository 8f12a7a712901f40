#ifndef MESHPLAN_CORE_LAYOUT_RESPELL_H_
#define MESHPLAN_CORE_LAYOUT_RESPELL_H_

#include "absl/status/statusor.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"

namespace meshplan {

// Other spellings of a layout, under which each device holds the same.

// Each dim that a plain cut can stand for has that cut, and no parts.
Layout Simplified(const Layout& layout);

// On a mesh that splits the layout's axes into adjacent factors. It is
// INVALID_ARGUMENT if that would move an uneven cut.
absl::StatusOr<Layout> OnSplitMesh(const Layout& layout, const Mesh& fine);

// Sets the partial axes of `sharding`, with their reductions, to those of
// `layout`. `mesh` has its devices, on axes that end where its partial ones do.
void CopyPartial(const Layout& layout, const Mesh& mesh, Sharding& sharding);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_LAYOUT_RESPELL_H_
