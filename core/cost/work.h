#ifndef MESHPLAN_CORE_COST_WORK_H_
#define MESHPLAN_CORE_COST_WORK_H_

#include <cstdint>
#include <vector>

#include "core/cost/parameters.h"
#include "core/training/execution.h"
#include "core/training/job.h"

namespace meshplan::cost {

// Sums over matrix products of m x k by k x n on one device, where m is a
// number of rows for each token.
struct Products {
  double count = 0;
  double flops = 0;    // 2 m n k
  double edges = 0;    // m (n + k): the elements that are read and written.
  double weights = 0;  // n k, for each of the device's experts.
  double widths = 0;   // n + k
  double rows = 0;     // m, of one expert.
};

// Collectives, and their whole bytes for each token.
struct Traffic {
  double count = 0;
  double bytes = 0;
};

// What some ops do on one device in one forward pass. Whatever grows with the
// micro-batch is given for each token.
struct Work {
  Products dense;    // In the job's precision, as are the experts'.
  Products experts;  // Grouped.
  Products ends;     // In 16 bits always: the head's and a router's.
  Products adapters;

  // Fused kernels skip what the mask hides; materialized attention does not.
  double attention_flops = 0;
  double visible_scores = 0;
  double query_share = 0;  // Of those two, that one query of one head has.
  double scores = 0;       // That are materialized.
  double elementwise_bytes = 0;
  double launches = 0;
  double dispatches = 0;

  Traffic tp_gathers;
  Traffic tp_scatters;
  Traffic etp;
  Traffic cp;
  Traffic ep;
};

struct LayerWork {
  int64_t copies = 0;  // In the whole model.
  Work forward;
  Work selective;  // What selective recomputation repeats.
};

// It depends on tp, ep, etp, sequence parallelism and the recomputed modules.
struct ModelWork {
  // `parameters` must outlive it.
  ModelWork(const training::Job& job, const ModelParameters& parameters);

  const ModelParameters* parameters;
  training::Kernels kernels;
  std::vector<LayerWork> layers;  // By kind.
  Work head;
};

// Operations of one token's forward and backward, as in the PaLM and Llama
// papers: without what is recomputed, and with attention unmasked.
double ModelFlopsPerToken(const training::Job& job);

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_WORK_H_
