#ifndef MESHPLAN_SERVICE_CONVERSION_H_
#define MESHPLAN_SERVICE_CONVERSION_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/layout/description.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"
#include "google/protobuf/repeated_ptr_field.h"
#include "meshplan/v1/types.pb.h"

namespace meshplan {

// Between the messages of types.proto and the core's values. A `prefix`, such
// as "source.", goes before the fields that an error names.

template <typename Repeated>
auto ToVector(const Repeated& items) {
  return std::vector<typename Repeated::value_type>(items.begin(), items.end());
}

template <typename T>
std::span<const T> ToSpan(const google::protobuf::RepeatedField<T>& items) {
  return {items.data(), static_cast<size_t>(items.size())};
}

template <typename Items, typename Repeated>
void Fill(Repeated* out, const Items& items) {
  out->Assign(items.begin(), items.end());
}

template <typename T>
std::optional<T> IfSet(bool set, T value) {
  return set ? std::optional(value) : std::nullopt;
}

// `values[i]` is the meaning of the enum's number i.
template <typename T>
absl::StatusOr<T> ReadEnum(std::string_view field, int number,
                           std::initializer_list<T> values) {
  if (number < 0 || number >= std::ssize(values)) {
    return InvalidArgument(field, ": ", number, " is not one of its values");
  }
  return values.begin()[number];
}

// For a message with `offset` and `shape`.
template <typename Message>
void WriteBox(const Box& box, Message& out) {
  for (const Range& range : box) {
    out.add_offset(range.begin);
    out.add_shape(range.size());
  }
}

// A bound on the wire size of such a box.
int64_t BoxBytes(const Shape& shape);
// The same for a device id, and for a list of names.
int64_t DeviceIdBytes(const Mesh& mesh);
int64_t NamesBytes(std::span<const std::string> names);

std::vector<Axis> ReadAxes(const v1::Mesh& mesh);
absl::StatusOr<Mesh> ReadMesh(const v1::Mesh& mesh, std::string_view prefix,
                              Budget& budget);
absl::StatusOr<std::optional<Uneven>> ReadUneven(v1::Uneven uneven);
std::vector<Rule> ReadRules(const v1::Rules& rules);
std::vector<DimPart> ReadParts(
    const google::protobuf::RepeatedPtrField<v1::DimPart>& parts);
std::vector<NamedTensor> ReadTensors(
    const google::protobuf::RepeatedPtrField<v1::NamedTensor>& tensors);

// Everything but the mesh, checked against the limits only.
absl::StatusOr<LayoutDescription> ReadDescription(const v1::Layout& layout,
                                                  Budget& budget);
// Adds the faults of the layout and its mesh to `violations`.
absl::StatusOr<std::optional<Layout>> CheckLayout(const v1::Layout& layout,
                                                  Violations& violations,
                                                  Budget& budget);
absl::StatusOr<Layout> ReadLayout(const v1::Layout& layout,
                                  std::string_view prefix, Budget& budget);

v1::Uneven WriteUneven(Uneven uneven);
void WriteMesh(const Mesh& mesh, v1::Mesh& out);
void WriteParts(std::span<const DimPart> parts,
                google::protobuf::RepeatedPtrField<v1::DimPart>& out);
void WriteTensor(const NamedTensor& tensor, v1::NamedTensor& out);
v1::Reduction WriteReduction(Reduction reduction);

// For a message with `partial_axes` and `reductions`.
template <typename Message>
void WritePartial(const Layout& layout, Message& out) {
  for (const int axis : layout.partial()) {
    out.add_partial_axes(layout.mesh().name(axis));
    if (layout.sharding().reductions.empty()) continue;
    out.add_reductions(WriteReduction(layout.sharding().ReductionOf(axis)));
  }
}

// With a canonical spec.
void WriteLayout(const Layout& layout, v1::Layout& out);
void WriteLayoutWithoutMesh(const Layout& layout, v1::Layout& out);
void WriteViolation(const Violation& violation, v1::Violation& out);

}  // namespace meshplan

#endif  // MESHPLAN_SERVICE_CONVERSION_H_
