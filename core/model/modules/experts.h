#ifndef MESHPLAN_CORE_MODEL_MODULES_EXPERTS_H_
#define MESHPLAN_CORE_MODEL_MODULES_EXPERTS_H_

#include <cstdint>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/op.h"

namespace meshplan::model {

// How many experts there are, and how many a token passes.
Dispatch ReadDispatch(
    ConfigReader& config, const ConfigReader::Key& count_key,
    int64_t count_if_absent, int64_t per_token_if_absent,
    const ConfigReader::Key& per_token_key = "num_experts_per_tok");
inline constexpr double kUsualBalancingLoss = 1e-3;
// The same with `router_aux_loss_coef`.
Dispatch ReadBalancedDispatch(
    ConfigReader& config, const ConfigReader::Key& count_key,
    int64_t count_if_absent, int64_t per_token_if_absent,
    const ConfigReader::Key& per_token_key = "num_experts_per_tok");

// A router, and experts whose matrices are stacked into two tensors.
struct RoutedMlp {
  enum class Form {
    kGated,        // All of `gate`, and then all of `up`.
    kInterleaved,  // Their columns alternate.
    kPlain,        // No gate.
  };

  // The router's logits. `mlp` is the module that holds router and experts.
  Value Route(BlockBuilder mlp, Value x) const;
  // The weighed sum of the chosen experts' outputs.
  Value Run(BlockBuilder mlp, Value x, Value logits) const;
  // Both, and the shared experts.
  Value operator()(BlockBuilder layer, Value x) const;

  Dispatch dispatch;
  int64_t width;
  Glu glu;
  Form form = Form::kGated;
  Linear router = {.module = false};
  // They count as modules in the families for which peft still knows them by
  // the names that they had as such, before transformers 5.
  Linear experts = {.module = false};
  Sublayer shared = {};
  const char* module = "mlp";
  const char* router_name = "gate";
  bool experts_first = false;  // Their parameters precede the router's.
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_EXPERTS_H_
