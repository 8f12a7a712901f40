#include "core/model/block_builder.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {

BlockBuilder BlockBuilder::In(std::string_view name, Role role) const {
  BlockBuilder inner = *this;
  if (!name.empty()) {
    inner.scope_ = block_->prefixes.size();
    block_->prefixes.push_back(absl::StrCat(prefix(), name, "."));
  }
  inner.role_ = role;
  return inner;
}

BlockBuilder BlockBuilder::Detached() const {
  BlockBuilder detached = *this;
  detached.differentiated_ = false;
  return detached;
}

Value BlockBuilder::Input(const Dim& features) {
  const Value value = block_->activations.size();
  block_->activations.push_back({.features = features, .storage = value});
  return value;
}

Value BlockBuilder::Append(OpKind kind, std::initializer_list<Value> inputs,
                           const Dim& features) {
  const Value value = Input(features);
  Activation& output = block_->activations.back();
  output.producer = block_->ops.size();
  const Op& op = block_->ops.emplace_back(
      Op{std::move(kind), role_, "", inputs, value, differentiated_});
  if (op.inputs.empty()) return value;
  const Activation& first = block_->activations[op.inputs.front()];
  output.routed_rows = op.As<Dispatch>()  ? op.As<Dispatch>()->per_token
                       : op.As<Combine>() ? 0
                                          : first.routed_rows;
  output.float32 = op.As<Linear>() ? op.As<Linear>()->float32 : first.float32;
  if (op.Computes(Function::kView)) output.storage = first.storage;
  return value;
}

void BlockBuilder::Own(std::string_view name, std::initializer_list<Dim> dims) {
  if (!prefix().empty() && block_->ops.back().module.empty()) {
    block_->ops.back().module = prefix().substr(0, prefix().size() - 1);
  }
  block_->parameters.push_back({absl::StrCat(prefix(), name), dims,
                                static_cast<int>(block_->ops.size()) - 1});
}

Value BlockBuilder::Embed(std::string_view name, const Dim& rows,
                          const Dim& features) {
  const Value value = Append(Embedding{}, {}, features);
  In(name).Own("weight", {rows, features});
  return value;
}

Value BlockBuilder::Project(std::string_view name, Value x, const Dim& out,
                            const Linear& linear) {
  const Dim in = FeaturesOf(x);
  const Value value = Append(linear, {x}, out);
  BlockBuilder module = In(name);
  linear.transposed ? module.Own("weight", {in, out})
                    : module.Own("weight", {out, in});
  if (linear.bias) module.Own("bias", {out});
  return value;
}

Value BlockBuilder::Normalize(std::string_view name, Value x, const Norm& norm,
                              const std::optional<Dim>& over) {
  const Dim features = FeaturesOf(x);
  Norm spanned = norm;
  if (over) spanned.span = over->size();
  const Value value = Append(spanned, {x}, features);
  if (norm.weight) In(name).Own("weight", {over.value_or(features)});
  if (norm.bias) In(name).Own("bias", {over.value_or(features)});
  return value;
}

Value BlockBuilder::Apply(Function function, Value x, double constant) {
  return Append(Elementwise{function, constant}, {x}, FeaturesOf(x));
}

Value BlockBuilder::Dropout(Value x, double probability) {
  return probability > 0 ? Apply(Function::kDropout, x, probability) : x;
}

Value BlockBuilder::Softcap(Value x, double bound) {
  return bound > 0 ? Apply(Function::kSoftcap, x, bound) : x;
}

Value BlockBuilder::Scale(Value x, double factor) {
  return factor != 1 ? Apply(Function::kScale, x, factor) : x;
}

Value BlockBuilder::Add(Value a, Value b) {
  return Append(Elementwise{Function::kAdd}, {a, b}, FeaturesOf(a));
}

Value BlockBuilder::Multiply(Value a, Value b) {
  return Append(Elementwise{Function::kMultiply}, {a, b}, FeaturesOf(a));
}

Value BlockBuilder::View(Value x, const Dim& part) {
  return Append(Elementwise{Function::kView}, {x}, part);
}

Value BlockBuilder::Copy(std::initializer_list<Value> inputs,
                         const Dim& features) {
  return Append(Elementwise{Function::kCopy}, inputs, features);
}

Value BlockBuilder::Cast(Value x, bool float32) {
  if (block_->activations[x].float32 == float32) return x;
  const Value value = Copy({x}, FeaturesOf(x));
  block_->activations[value].float32 = float32;
  return value;
}

void BlockBuilder::Order(std::initializer_list<std::string_view> modules) {
  std::vector<std::string> names;
  for (const std::string_view module : modules) {
    names.push_back(absl::StrCat(prefix(), module));
  }
  std::vector<Parameter>& all = block_->parameters;
  const auto own = std::ranges::find_if(all, [&](const Parameter& parameter) {
    return parameter.name.starts_with(prefix());
  });
  std::ranges::stable_sort(own, all.end(), {}, [&](const Parameter& parameter) {
    return FindModule(names, parameter.name);
  });
}

void BlockBuilder::PutLast(std::string_view module) {
  const std::string moved = absl::StrCat(prefix(), module, ".");
  std::ranges::stable_partition(block_->parameters,
                                [&](const Parameter& parameter) {
                                  return !parameter.name.starts_with(moved);
                                });
}

}  // namespace meshplan::model
