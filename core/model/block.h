#ifndef MESHPLAN_CORE_MODEL_BLOCK_H_
#define MESHPLAN_CORE_MODEL_BLOCK_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/model/dim.h"
#include "core/model/op.h"

namespace meshplan::model {

// An index into a block's activations.
using Value = int;

// What flows between ops: some rows for each token.
struct Activation {
  Dim features;
  // Above 0 between a Dispatch and its Combine: one for each chosen expert.
  int64_t routed_rows = 0;
  bool float32 = false;
  Value storage;      // Itself, unless it is a view.
  int producer = -1;  // The op that makes it; none for a block's inputs.
};

struct Op {
  OpKind kind;
  Role role;
  std::string module;  // "self_attn.q_proj", if it has parameters.
  absl::InlinedVector<Value, 3> inputs;
  Value output;
  // False where no gradient arrives, as in an indexer, which only picks keys.
  // Such an op keeps nothing and has no backward pass.
  bool differentiated = true;

  template <typename Kind>
  const Kind* As() const {
    return std::get_if<Kind>(&kind);
  }
  bool Computes(Elementwise::Function function) const {
    return As<Elementwise>() && As<Elementwise>()->function == function;
  }
};

struct Parameter {
  std::string name;  // Within its block.
  absl::InlinedVector<Dim, 3> dims;
  int op;  // The one that uses it.

  // Saturates.
  int64_t element_count() const;
  // Whether its first dim counts routed experts.
  bool of_experts() const {
    return !dims.empty() && dims.front().name() == DimName::kExpert;
  }
};

// A layer, or what stands before or after the layers. It is the one statement
// from which tensors, operations, saved bytes and collectives are derived.
// BlockBuilder makes one.
struct Block {
  std::vector<Op> ops;  // In the order in which they run.
  std::vector<Activation> activations;
  std::vector<Parameter> parameters;  // As `named_parameters()` orders them.
  // The modules that its builders stand for: empty, or a name with its dot.
  std::vector<std::string> prefixes = {""};

  // Saturates.
  int64_t parameter_count() const;

  const Dim& FeaturesOf(Value value) const {
    return activations[value].features;
  }

  // The first op of this kind, if there is one.
  template <typename Kind>
  const Op* Find() const {
    for (const Op& op : ops) {
      if (op.As<Kind>()) return &op;
    }
    return nullptr;
  }
};

// The index of the first of `modules` that is `name`, or that holds it; their
// number if none does.
int FindModule(std::span<const std::string> modules, std::string_view name);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_BLOCK_H_
