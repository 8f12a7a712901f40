#include "core/training/adapters.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/model/op.h"
#include "core/training/training.h"

namespace meshplan::training {
namespace {

using model::Block;
using model::Op;

bool Names(std::string_view target, const Block& layer, const Op& op) {
  if (op.role != model::Role::kExperts) {
    const std::string_view module = op.module;
    return module.ends_with(target) &&
           (module.size() == target.size() ||
            module[module.size() - target.size() - 1] == '.');
  }
  if (layer.FeaturesOf(op.inputs[0]).name() == model::DimName::kMlp) {
    return target == "down_proj" || target == "w2";
  }
  return target == "gate_up_proj" || target == "gate_proj" ||
         target == "up_proj" || target == "w1" || target == "w3";
}

bool NamesFusedExperts(const Lora& lora) {
  return std::ranges::count(lora.targets, "gate_up_proj") > 0;
}

// Experts that peft does not know as modules have to be named as parameters.
bool TakesAdapter(const Lora& lora, const Op& op) {
  const auto* linear = op.As<model::Linear>();
  return linear != nullptr && !op.module.empty() &&
         (linear->module ||
          (op.role == model::Role::kExperts && NamesFusedExperts(lora)));
}

}  // namespace

bool IsAdapted(const Lora& lora, const Block& layer, const Op& op) {
  return TakesAdapter(lora, op) &&
         (lora.targets.empty() ||
          std::ranges::any_of(lora.targets, [&](const std::string& target) {
            return Names(target, layer, op);
          }));
}

std::vector<model::Parameter> AdaptersOf(const Lora& lora, const Block& layer) {
  std::vector<model::Parameter> adapters;
  int last_op = -1;
  for (const model::Parameter& weight : layer.parameters) {
    const Op& op = layer.ops[weight.op];
    if (weight.op == last_op || !IsAdapted(lora, layer, op)) continue;
    last_op = weight.op;
    const std::string_view name =
        weight.of_experts() ? weight.name : std::string_view(op.module);
    // One adapter stands for those of `gate` and of `up`.
    const bool doubled = weight.of_experts() &&
                         name.ends_with("gate_up_proj") &&
                         !NamesFusedExperts(lora);
    const model::Dim rank(model::DimName::kOther,
                          (doubled ? 2 : 1) * lora.rank);
    adapters.push_back({absl::StrCat(name, ".lora_A.weight"),
                        {rank, layer.FeaturesOf(op.inputs[0])},
                        weight.op});
    adapters.push_back({absl::StrCat(name, ".lora_B.weight"),
                        {layer.FeaturesOf(op.output), rank},
                        weight.op});
    for (size_t i = adapters.size() - 2;
         weight.of_experts() && i < adapters.size(); ++i) {
      adapters[i].dims.insert(adapters[i].dims.begin(), weight.dims[0]);
    }
  }
  return adapters;
}

bool IsQuantizable(const Block& layer, const model::Parameter& parameter,
                   bool with_experts) {
  const auto* linear = layer.ops[parameter.op].As<model::Linear>();
  return linear != nullptr &&
         (parameter.of_experts()
              ? with_experts && parameter.dims.size() == 3
              : linear->module && parameter.dims.size() == 2);
}

void CheckTargets(const Lora& lora, const std::vector<Block>& layers,
                  Violations& unmatched) {
  for (const std::string& target : lora.targets) {
    const auto has_it = [&](const Block& layer) {
      return std::ranges::any_of(layer.ops, [&](const Op& op) {
        return TakesAdapter(lora, op) && Names(target, layer, op);
      });
    };
    if (std::ranges::none_of(layers, has_it)) {
      unmatched.Add("LORA_TARGET", "training.lora.targets", Quote(target),
                    " names no linear module of the model's layers; adapters "
                    "elsewhere, such as on the head, are not modelled");
    }
  }
}

}  // namespace meshplan::training
