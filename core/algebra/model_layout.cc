#include "core/algebra/model_layout.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/layout/description.h"
#include "core/mesh/mesh.h"
#include "core/tensor/dim_names.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {
namespace {

bool Matches(std::string_view pattern, std::string_view name) {
  const size_t first = pattern.find('*');
  if (first == std::string_view::npos) return pattern == name;
  const size_t last = pattern.rfind('*');
  if (!absl::ConsumePrefix(&name, pattern.substr(0, first)) ||
      !absl::ConsumeSuffix(&name, pattern.substr(last + 1))) {
    return false;
  }
  for (std::string_view part :
       absl::StrSplit(pattern.substr(first, last - first), '*')) {
    const size_t found = name.find(part);
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + part.size());
  }
  return true;
}

// A match of another rank counts only if there is no better, to be reported.
absl::StatusOr<std::vector<std::string>> DimNamesFor(
    const NamedTensor& tensor, std::span<const Naming> namings,
    Budget& budget) {
  if (!tensor.type.dim_names.empty()) return tensor.type.dim_names;
  const Naming* misfit = nullptr;
  for (const Naming& naming : namings) {
    MP_RETURN_IF_ERROR(budget.Spend(50 + (100 + tensor.name.size()) *
                                             naming.pattern.size() / 16));
    if (!Matches(naming.pattern, tensor.name)) continue;
    if (naming.dim_names.size() == tensor.type.shape.size()) {
      return naming.dim_names;
    }
    if (misfit == nullptr) misfit = &naming;
  }
  return misfit ? misfit->dim_names
                : std::vector(tensor.type.shape.size(), std::string(kWildcard));
}

}  // namespace

absl::StatusOr<ModelLayout> ModelLayout::Create(const ModelDescription& model,
                                                Budget& budget) {
  MP_RETURN_IF_ERROR(
      budget.limits().list_length.Check("tensors", model.tensors.size()));
  ModelLayout result;
  Violations& violations = result.violations_;
  MP_ASSIGN_OR_RETURN(result.mesh_, Mesh::Check(model.axes, model.device_ids,
                                                violations, budget));
  LayoutDescription description;
  description.rules = model.rules;
  description.uneven = model.uneven;
  MP_RETURN_IF_ERROR(CheckLimits(description, budget.limits()));
  for (size_t i = 0; i < model.rules.size(); ++i) {
    MP_RETURN_IF_ERROR(budget.Spend(500 * model.rules[i].axes.size()));
    MP_RETURN_IF_ERROR(budget.Reserve(model.rules[i].axes.size(), 512));
    FindAxes(model.axes, model.rules[i].axes, Indexed("rules.values", i),
             violations);
  }
  absl::flat_hash_set<std::string_view> names;
  for (size_t i = 0; i < model.tensors.size(); ++i) {
    const NamedTensor& tensor = model.tensors[i];
    MP_RETURN_IF_ERROR(budget.Spend(2000 + 30 * model.rules.size() +
                                    200 * tensor.type.parts.size()));
    description.tensor = tensor.type;
    MP_ASSIGN_OR_RETURN(description.tensor.dim_names,
                        DimNamesFor(tensor, model.namings, budget));
    MP_RETURN_IF_ERROR(CheckLimits(description, budget.limits()));
    Violations own;
    Entry& entry =
        result.tensors_.emplace_back(Entry{description.tensor.dim_names, {}});
    if (!names.insert(tensor.name).second) {
      own.Add("DUPLICATE_TENSOR", "name", "an earlier tensor has this name");
    }
    if (result.mesh_) {
      entry.layout = CheckLayout(*result.mesh_, description, own);
    } else {
      CheckLayoutOnFaultyMesh(model.axes, description, own);
    }
    int64_t bytes = 700 + sizeof(DimPart) * tensor.type.parts.size();
    for (const std::string& name : entry.dim_names) {
      bytes += 128 + 2 * name.size();
    }
    for (const auto& [code, field, message] : own.items()) {
      if (field.starts_with("rules.")) continue;  // Reported once, above.
      violations.Add(code, absl::StrCat(Indexed("tensors", i), ".", field),
                     Quote(tensor.name), ": ", message);
      bytes += 512 + message.size();
    }
    MP_RETURN_IF_ERROR(budget.Reserve(bytes, 1));
    if (entry.layout) {
      result.total_bytes_ =
          SaturatingAdd(result.total_bytes_, entry.layout->tensor().bytes());
    }
  }
  if (result.total_bytes_ == kMaxInt64) {
    violations.Add("OVERFLOW", "tensors",
                   "their bytes together overflow 64 bits");
  }
  if (violations.empty()) result.AddUpBytes();
  return result;
}

void ModelLayout::AddUpBytes() {
  std::map<std::tuple<Shape, std::vector<DimPart>, std::vector<AxisList>>,
           size_t>
      kinds;
  for (const Entry& entry : tensors_) {
    const Layout& layout = *entry.layout;
    if (layout.IsEven()) {
      even_bytes_ += layout.LocalBytes();
      continue;
    }
    const auto [kind, is_new] = kinds.try_emplace(
        {layout.shape(), layout.tensor().parts(), layout.sharding().split},
        uneven_.size());
    if (is_new) {
      uneven_.push_back({layout});
      work_per_device_ += 60 + 60 * std::ssize(layout.tensor().parts());
    }
    uneven_[kind->second].bytes_per_element += layout.tensor().dtype().bytes();
  }
}

int64_t ModelLayout::BytesAt(int64_t position) const {
  int64_t bytes = even_bytes_;
  for (const UnevenKind& kind : uneven_) {
    bytes += SaturatingProduct(kind.layout.ShapeAt(position)) *
             kind.bytes_per_element;
  }
  return bytes;
}

}  // namespace meshplan::algebra
