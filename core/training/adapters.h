#ifndef MESHPLAN_CORE_TRAINING_ADAPTERS_H_
#define MESHPLAN_CORE_TRAINING_ADAPTERS_H_

#include <vector>

#include "core/base/violations.h"
#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/training/training.h"

namespace meshplan::training {

// What LoRA does to the ops of a layer. Nothing outside the layers is adapted
// or quantized.

// For a parameter of the model itself. A classifier's new head is trained
// beside the adapters.
inline bool IsTrained(const Training& training,
                      const model::Parameter& parameter) {
  return training.lora == nullptr ||
         (!parameter.dims.empty() &&
          parameter.dims[0].name() == model::DimName::kLabel);
}

// As peft matches names. In some families the experts' fused tensors also
// answer to the names of the matrices in them.
bool IsAdapted(const Lora& lora, const model::Block& layer,
               const model::Op& op);

// The two matrices of each adapter, named as peft names them.
std::vector<model::Parameter> AdaptersOf(const Lora& lora,
                                         const model::Block& layer);

// Whether it is the weight of a product that is quantized where `base_bits` is
// below 16.
bool IsQuantizable(const model::Block& layer, const model::Parameter& parameter,
                   bool with_experts);

// Adds each target that names no linear layer of `layers`.
void CheckTargets(const Lora& lora, const std::vector<model::Block>& layers,
                  Violations& unmatched);

}  // namespace meshplan::training

#endif  // MESHPLAN_CORE_TRAINING_ADAPTERS_H_
