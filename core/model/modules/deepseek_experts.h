#ifndef MESHPLAN_CORE_MODEL_MODULES_DEEPSEEK_EXPERTS_H_
#define MESHPLAN_CORE_MODEL_MODULES_DEEPSEEK_EXPERTS_H_

#include <cstdint>

#include "core/model/config_reader.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/experts.h"

namespace meshplan::model {

// 1 for the layers from `first_k_dense_replace` on.
PerLayer AfterDenseLayers(ConfigReader& config, const Decoder& decoder,
                          int64_t dense_if_absent);

// DeepSeek-V3's experts, which many makers took over: sigmoid scores in
// float32, a bias that balances the load, and a choice among groups.
struct DeepseekExperts {
  struct Keys {
    ConfigReader::Key experts = {"num_local_experts", "n_routed_experts"};
    ConfigReader::Key per_token = "num_experts_per_tok";
    ConfigReader::Key shared = "n_shared_experts";
    ConfigReader::Key normalized = "norm_topk_prob";
    ConfigReader::Key groups = "n_group";
    ConfigReader::Key activation = "hidden_act";
  };

  RoutedMlp Read(ConfigReader& config, const Keys& keys) const;
  // The experts if the layer is `routed`, and else its dense MLP.
  Sublayer OrDense(ConfigReader& config, bool routed,
                   int64_t dense_width) const {
    return OrDense(config, routed, dense_width, Keys());
  }
  Sublayer OrDense(ConfigReader& config, bool routed, int64_t dense_width,
                   const Keys& keys) const;

  // The defaults of transformers' configuration class.
  int64_t experts;
  int64_t per_token;
  int64_t width;
  double scale = 1;
  int64_t groups = 1;
  int64_t chosen_groups = 1;
  int64_t shared = 1;    // 0: the family has no such key.
  bool modules = false;  // See RoutedMlp::experts.

  const char* activation = "silu";
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_DEEPSEEK_EXPERTS_H_
