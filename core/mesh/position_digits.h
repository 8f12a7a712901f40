#ifndef MESHPLAN_CORE_MESH_POSITION_DIGITS_H_
#define MESHPLAN_CORE_MESH_POSITION_DIGITS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/mesh/mesh.h"

namespace meshplan {

// The part of a device's position that is `position / stride % size`.
struct PositionDigit {
  int64_t size;
  int64_t stride;

  bool operator==(const PositionDigit&) const = default;
};

// `axes` in their order, without those of size 1 and with neighbours merged.
std::vector<PositionDigit> PositionDigits(const Mesh& mesh,
                                          std::span<const int> axes);

// Whether `minor` goes on where `major` ends, so that the two are one digit.
bool Continues(const PositionDigit& major, const PositionDigit& minor);

// Drops a digit of size 1, and merges one that continues the last.
void AppendDigit(PositionDigit digit, std::vector<PositionDigit>& digits);

// The digit of each axis, in mesh order.
std::vector<PositionDigit> DigitsOfAxes(const Mesh& mesh);

// Whether one mesh can have axes that begin and end where all of `digits` do.
bool FitOneMesh(std::span<const PositionDigit> digits);

// That mesh, with the same devices. With `one_axis_a_cut`, axes within a cut
// are merged.
Mesh MeshFor(const Mesh& mesh, std::span<const PositionDigit> cuts,
             bool one_axis_a_cut = false);

// The axes of such a mesh that make up `digits`, in their order.
AxisList AxesOf(const Mesh& mesh, std::span<const PositionDigit> digits);

// For each axis of `coarse`, the axes of `fine` that Mesh::Split made of it.
std::vector<AxisList> SubAxes(const Mesh& coarse, const Mesh& fine);

}  // namespace meshplan

#endif  // MESHPLAN_CORE_MESH_POSITION_DIGITS_H_
