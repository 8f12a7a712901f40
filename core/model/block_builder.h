#ifndef MESHPLAN_CORE_MODEL_BLOCK_BUILDER_H_
#define MESHPLAN_CORE_MODEL_BLOCK_BUILDER_H_

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {

// Writes ops into a block in the order of a module's `forward`. It stands for
// one module, whose name goes before those of the parameters. Cheap to copy.
//
//   BlockBuilder mlp = layer.In("mlp", Role::kMlp);
//   Value up = mlp.Project("up_proj", x, Dim(DimName::kMlp, 11008));
//   return mlp.Project("down_proj", mlp.Apply(Function::kRelu, up), hidden);
class BlockBuilder {
 public:
  using Function = Elementwise::Function;

  explicit BlockBuilder(Block& block) : block_(&block) {}

  // A submodule. An empty name only changes the role.
  BlockBuilder In(std::string_view name, Role role) const;
  BlockBuilder In(std::string_view name) const { return In(name, role_); }

  // For ops that no gradient reaches.
  BlockBuilder Detached() const;

  Dim FeaturesOf(Value value) const { return block_->FeaturesOf(value); }

  // What an earlier block hands over.
  Value Input(const Dim& features);

  Value Embed(std::string_view name, const Dim& rows, const Dim& features);
  // `name`.weight, and `name`.bias.
  Value Project(std::string_view name, Value x, const Dim& out,
                const Linear& linear = {});
  // Over all of x's features, or over each run of `over` of them.
  Value Normalize(std::string_view name, Value x, const Norm& norm,
                  const std::optional<Dim>& over = {});

  Value Apply(Function function, Value x, double constant = 0);
  // x itself where the op would change nothing.
  Value Dropout(Value x, double probability);
  Value Softcap(Value x, double bound);
  Value Scale(Value x, double factor);
  Value Add(Value a, Value b);
  Value Multiply(Value a, Value b);
  Value View(Value x, const Dim& part);
  Value Copy(std::initializer_list<Value> inputs, const Dim& features);
  // The result is float32, or the model's own type.
  Value Cast(Value x, bool float32);

  // Any other op. Its rows and its type are those of the first input, except
  // after a Dispatch or a Combine.
  Value Append(OpKind kind, std::initializer_list<Value> inputs,
               const Dim& features);
  // Gives the latest op a parameter. The first names the op's module.
  void Own(std::string_view name, std::initializer_list<Dim> dims);

  // Puts this module's parameters so far into the order of `modules`, where
  // `__init__` has another order than `forward`. Those not named come last.
  void Order(std::initializer_list<std::string_view> modules);
  // Moves the parameters of one module behind the others.
  void PutLast(std::string_view module);

 private:
  const std::string& prefix() const { return block_->prefixes[scope_]; }

  Block* block_;
  int scope_ = 0;  // An index into the block's prefixes.
  Role role_ = Role::kResidual;
  bool differentiated_ = true;
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_BLOCK_BUILDER_H_
