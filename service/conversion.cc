#include "service/conversion.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/limits.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/layout/description.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/layout/spec.h"
#include "core/mesh/mesh.h"
#include "core/tensor/tensor_type.h"
#include "google/protobuf/repeated_ptr_field.h"
#include "meshplan/v1/types.pb.h"
#include "service/pager.h"

namespace meshplan {
namespace {

absl::StatusOr<TensorMap> ReadTensorMap(const v1::TensorMap& map,
                                        const Limits& limits) {
  if (!map.values().empty() && !map.nested().empty()) {
    return InvalidArgument("tensor_map: give either values or nested");
  }
  MP_RETURN_IF_ERROR(
      limits.rank.Check("tensor_map", map.values_size() + map.nested_size()));
  TensorMap read;
  for (const int64_t value : map.values()) read.push_back({value});
  for (const v1::TensorMapEntry& entry : map.nested()) {
    read.push_back(ToVector(entry.values()));
  }
  return read;
}

}  // namespace

int64_t BoxBytes(const Shape& shape) {
  int64_t bytes = 2 * kFieldBytes;
  for (int64_t size : shape) bytes += 2 * NumberBytes(size);
  return bytes;
}

int64_t DeviceIdBytes(const Mesh& mesh) {
  return NumberBytes(mesh.listed_ids().empty()
                         ? mesh.device_count() - 1
                         : std::ranges::max(mesh.listed_ids()));
}

int64_t NamesBytes(std::span<const std::string> names) {
  int64_t bytes = 0;
  for (const std::string& name : names) bytes += kFieldBytes + name.size();
  return bytes;
}

std::vector<Axis> ReadAxes(const v1::Mesh& mesh) {
  std::vector<Axis> axes;
  axes.reserve(mesh.axes_size());
  for (const v1::Axis& axis : mesh.axes()) {
    axes.push_back({axis.name(), axis.size()});
  }
  return axes;
}

absl::StatusOr<Mesh> ReadMesh(const v1::Mesh& mesh, std::string_view prefix,
                              Budget& budget) {
  Violations violations;
  MP_ASSIGN_OR_RETURN(std::optional<Mesh> checked,
                      Mesh::Check(ReadAxes(mesh), ToSpan(mesh.device_ids()),
                                  violations, budget));
  if (!checked) return violations.ToStatus(prefix);
  return *std::move(checked);
}

absl::StatusOr<std::optional<Uneven>> ReadUneven(v1::Uneven uneven) {
  return ReadEnum<std::optional<Uneven>>(
      "uneven", uneven,
      {std::nullopt, Uneven::kReject, Uneven::kNestedCeil, Uneven::kFlatCeil});
}

std::vector<Rule> ReadRules(const v1::Rules& rules) {
  std::vector<Rule> read;
  for (const v1::Rule& rule : rules.values()) {
    read.push_back({rule.dim_name(), ToVector(rule.axes())});
  }
  return read;
}

std::vector<DimPart> ReadParts(
    const google::protobuf::RepeatedPtrField<v1::DimPart>& parts) {
  std::vector<DimPart> read;
  read.reserve(parts.size());
  for (const v1::DimPart& part : parts) {
    read.push_back(
        {part.dim(), part.size(), part.unit() == 0 ? 1 : part.unit()});
  }
  return read;
}

std::vector<NamedTensor> ReadTensors(
    const google::protobuf::RepeatedPtrField<v1::NamedTensor>& tensors) {
  std::vector<NamedTensor> read;
  read.reserve(tensors.size());
  for (const v1::NamedTensor& tensor : tensors) {
    read.push_back({tensor.name(),
                    {ToVector(tensor.shape()), tensor.dtype(),
                     ToVector(tensor.dim_names()), ReadParts(tensor.parts())},
                    !tensor.frozen() && !tensor.no_gradient()});
  }
  return read;
}

absl::StatusOr<LayoutDescription> ReadDescription(const v1::Layout& layout,
                                                  Budget& budget) {
  LayoutDescription description = {
      .tensor = {ToVector(layout.shape()), layout.dtype(),
                 ToVector(layout.dim_names()), ReadParts(layout.parts())},
      .partial_axes = ToVector(layout.partial_axes())};
  if (layout.has_spec()) description.spec = layout.spec();
  if (layout.has_placements()) description.placements = layout.placements();
  if (layout.has_tensor_map()) {
    MP_ASSIGN_OR_RETURN(description.tensor_map,
                        ReadTensorMap(layout.tensor_map(), budget.limits()));
  }
  if (layout.has_rules()) description.rules = ReadRules(layout.rules());
  MP_ASSIGN_OR_RETURN(description.uneven, ReadUneven(layout.uneven()));
  for (const int reduction : layout.reductions()) {
    MP_ASSIGN_OR_RETURN(
        description.reductions.emplace_back(),
        ReadEnum("reductions", reduction,
                 {Reduction::kSum, Reduction::kSum, Reduction::kAvg,
                  Reduction::kMax, Reduction::kMin, Reduction::kProduct}));
  }
  MP_RETURN_IF_ERROR(CheckLimits(description, budget.limits()));
  // Parts, sizes and XLA's list of devices may be long.
  const int64_t numbers =
      layout.parts_size() + std::ranges::count(layout.spec(), ',');
  if (numbers > budget.limits().rank.value) {
    MP_RETURN_IF_ERROR(budget.Reserve(numbers, 256));
  }
  MP_RETURN_IF_ERROR(budget.Spend(1000 + 300 * numbers));
  return description;
}

absl::StatusOr<std::optional<Layout>> CheckLayout(const v1::Layout& layout,
                                                  Violations& violations,
                                                  Budget& budget) {
  MP_ASSIGN_OR_RETURN(const LayoutDescription description,
                      ReadDescription(layout, budget));
  const std::vector<Axis> axes = ReadAxes(layout.mesh());
  MP_ASSIGN_OR_RETURN(const std::optional<Mesh> mesh,
                      Mesh::Check(axes, ToSpan(layout.mesh().device_ids()),
                                  violations, budget));
  if (mesh && layout.has_mesh()) {
    return CheckLayout(*mesh, description, violations);
  }
  if (!layout.has_mesh()) {
    violations.Add("NO_MESH", "mesh", "the layout has no mesh; give its axes");
  }
  CheckLayoutOnFaultyMesh(axes, description, violations);
  return std::nullopt;
}

absl::StatusOr<Layout> ReadLayout(const v1::Layout& layout,
                                  std::string_view prefix, Budget& budget) {
  Violations violations;
  MP_ASSIGN_OR_RETURN(std::optional<Layout> checked,
                      CheckLayout(layout, violations, budget));
  if (!checked) return violations.ToStatus(prefix);
  return *std::move(checked);
}

v1::Uneven WriteUneven(Uneven uneven) {
  if (uneven == Uneven::kReject) return v1::UNEVEN_REJECT;
  return uneven == Uneven::kNestedCeil ? v1::UNEVEN_NESTED_CEIL
                                       : v1::UNEVEN_FLAT_CEIL;
}

void WriteMesh(const Mesh& mesh, v1::Mesh& out) {
  for (const Axis& axis : mesh.axes()) {
    v1::Axis& written = *out.add_axes();
    written.set_name(axis.name);
    written.set_size(axis.size);
  }
  Fill(out.mutable_device_ids(), mesh.listed_ids());
}

void WriteParts(std::span<const DimPart> parts,
                google::protobuf::RepeatedPtrField<v1::DimPart>& out) {
  for (const DimPart& part : parts) {
    v1::DimPart& written = *out.Add();
    written.set_dim(part.dim);
    written.set_size(part.size);
    written.set_unit(part.unit);
  }
}

void WriteTensor(const NamedTensor& tensor, v1::NamedTensor& out) {
  out.set_name(tensor.name);
  Fill(out.mutable_shape(), tensor.type.shape);
  out.set_dtype(tensor.type.dtype);
  Fill(out.mutable_dim_names(), tensor.type.dim_names);
  WriteParts(tensor.type.parts, *out.mutable_parts());
  out.set_frozen(!tensor.trained);
}

v1::Reduction WriteReduction(Reduction reduction) {
  // Both enums list them in one order.
  return static_cast<v1::Reduction>(v1::REDUCTION_SUM +
                                    static_cast<int>(reduction));
}

void WriteLayout(const Layout& layout, v1::Layout& out) {
  WriteMesh(layout.mesh(), *out.mutable_mesh());
  WriteLayoutWithoutMesh(layout, out);
}

void WriteLayoutWithoutMesh(const Layout& layout, v1::Layout& out) {
  Fill(out.mutable_shape(), layout.shape());
  out.set_dtype(layout.tensor().dtype().name());
  Fill(out.mutable_dim_names(), layout.tensor().dim_names());
  out.set_uneven(WriteUneven(layout.uneven()));
  WriteParts(layout.tensor().parts(), *out.mutable_parts());
  WritePartial(layout, out);
  out.set_spec(FormatSpec(layout));
}

void WriteViolation(const Violation& violation, v1::Violation& out) {
  out.set_code(violation.code);
  out.set_field(violation.field);
  out.set_message(violation.message);
}

}  // namespace meshplan
