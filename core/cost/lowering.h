#ifndef MESHPLAN_CORE_COST_LOWERING_H_
#define MESHPLAN_CORE_COST_LOWERING_H_

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/training/job.h"
#include "core/training/pipeline.h"

namespace meshplan::cost {

// Elements on one device, before ZeRO.
struct ParameterCount {
  double dense = 0;
  double expert = 0;

  double total() const { return dense + expert; }
};

// What one block does on one device. All but the parameters is for each token
// of one forward pass.
struct LoweredBlock {
  int64_t copies = 0;  // In the whole model.
  ParameterCount parameters;

  double product_flops = 0;
  // Of all pairs of a query and a key in its window, and of those that the
  // causal mask leaves.
  double attention_flops = 0;
  double visible_attention_flops = 0;

  // Bytes that the backward pass reads, apart from attention's scores.
  double saved_bytes = 0;
  double score_bytes = 0;
  double kept_bytes = 0;  // The part of both that is not recomputed.

  // Gathers before a cut product and sums after one, and their whole bytes.
  double tp_collectives = 0;
  double tp_bytes = 0;
  double tp_gathered_bytes = 0;  // Those of the gathers alone.
  double tp_gathers = 0;
  double kv_bytes = 0;  // What cp passes round.
  // All-to-alls over ep, and the bytes that they send.
  double ep_collectives = 0;
  double ep_bytes = 0;
};

struct LoweredModel {
  ParameterCount ParametersOn(const training::Pipeline& pipeline,
                              int64_t stage) const;
  double LargestLayer() const;

  std::vector<LoweredBlock> layers;  // By kind.
  double before_layers = 0;  // Parameters of the embedding and of any tower.
  double after_layers = 0;   // Of the last norm and the head.
  double embedding = 0;      // The part of the first that a tied head repeats.
  bool tied = false;
  double head_flops = 0;
  double logits = 0;  // For each token.
};

// Joins a model's ops to a job's meshes. It remembers its results, so all its
// jobs must have one model and one training, apart from the batch.
class Lowerer {
 public:
  // The result lives as long as this.
  absl::StatusOr<const LoweredModel*> Lower(const training::Job& job,
                                            Budget& budget);

 private:
  std::map<std::tuple<int64_t, int64_t>, LoweredModel> parameters_;
  std::map<std::tuple<int64_t, int64_t, bool, training::Recompute>,
           LoweredModel>
      models_;
};

// Operations of one token's forward and backward, as in the PaLM and Llama
// papers: without what is recomputed, and with attention unmasked.
double ModelFlopsPerToken(const training::Job& job);

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_LOWERING_H_
