#ifndef MESHPLAN_CORE_COST_KERNEL_TIME_H_
#define MESHPLAN_CORE_COST_KERNEL_TIME_H_

#include "core/cost/work.h"
#include "core/hardware/calibration.h"
#include "core/training/execution.h"
#include "core/training/job.h"

namespace meshplan::cost {

// How long one device computes on one micro-batch, in seconds. Its arguments
// must outlive it.
class KernelTime {
 public:
  KernelTime(const training::Job& job, const training::Kernels& kernels);

  double Forward(const Work& work) const;
  double Backward(const Work& work) const;
  // With nothing but the arithmetic, at the best speed: no forward and backward
  // of `work` take less for each token.
  double MinPerToken(const Work& work) const;
  // The same for fused attention's forward alone.
  double MinAttentionPerToken(const Work& work) const;

  double Moving(double bytes) const { return bytes * seconds_per_byte_; }
  double Multiplying(double flops) const {
    return flops * plain_.seconds_per_flop;
  }

 private:
  struct Format {
    double seconds_per_flop;
    double edge_bytes;    // Exposed traffic for each element that is read or
                          // written.
    double weight_bytes;  // The same for each weight.
  };

  // Of the outputs, or of the inputs' gradients.
  double Apply(const Products& products, const Format& format) const;
  double WeightGradients(const Products& products, const Format& format) const;
  double Attention(const Work& work) const;
  // What a forward pass spends beside products and attention.
  double Elementwise(const Work& work) const;

  const hardware::Calibration& calibration_;
  const hardware::LibraryCosts& library_;
  const double tokens_;
  const double seconds_per_byte_;
  const bool frozen_;
  Format plain_;
  Format dense_;
  Format grouped_;
  double attention_seconds_per_flop_;
};

}  // namespace meshplan::cost

#endif  // MESHPLAN_CORE_COST_KERNEL_TIME_H_
