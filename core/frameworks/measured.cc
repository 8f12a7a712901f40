#include "core/frameworks/measured.h"

#include "core/base/violations.h"
#include "core/hardware/cluster.h"
#include "core/training/job.h"

namespace meshplan::frameworks {

void MeasuredRuns::AddCaveats(const training::Job& job,
                              Violations& caveats) const {
  const auto unless = [&](bool measured, const char* field,
                          const auto&... what) {
    if (measured) return;
    caveats.Add("UNMEASURED", field, job.traits().name, " was timed only ",
                what...);
  };
  const hardware::Cluster& cluster = job.cluster();
  const double parameters = job.model().parameter_count();
  unless(cluster.accelerator->name == accelerator &&
             cluster.device == cluster.accelerator->capacities,
         "cluster.accelerator", "on ", accelerator);
  unless(min_parameters <= parameters && parameters <= max_parameters, "model",
         "from ", sizes, " parameters");
  unless(job.training().sequence_length == sequence_length,
         "training.sequence_length", "at sequence length ", sequence_length);
  unless(
      job.training().attention == attention, "training.attention", "with ",
      attention == training::AttentionKernel::kFused ? "fused" : "materialized",
      " attention");
}

}  // namespace meshplan::frameworks
