#include "core/cost/kernel_time.h"

#include <algorithm>

#include "core/cost/work.h"
#include "core/hardware/accelerator.h"
#include "core/hardware/calibration.h"
#include "core/training/execution.h"
#include "core/training/job.h"
#include "core/training/precision.h"
#include "core/training/training.h"

namespace meshplan::cost {
namespace {

// A fused kernel's backward makes the scores again: five products for the
// forward's two.
constexpr double kFusedAttentionBackward = 2.5;

}  // namespace

KernelTime::KernelTime(const training::Job& job,
                       const training::Kernels& kernels)
    : calibration_(*job.cluster().calibration),
      library_(calibration_.of(kernels.library)),
      tokens_(job.tokens()),
      seconds_per_byte_(1 / job.cluster().device.memory_bandwidth),
      frozen_(job.training().lora != nullptr) {
  const hardware::Accelerator& device = *job.cluster().accelerator;
  const hardware::ChipEfficiency& chip = calibration_.of(device.chip);
  const double peak = job.cluster().device.flops;
  plain_ = {1 / (peak * chip.bf16_products),
            2 * calibration_.activation_exposure,
            2 * calibration_.weight_exposure};
  dense_ = plain_;
  if (const int bits = FormatOf(job.training().precision).bits; bits < 16) {
    const double speed =
        bits == 8 ? std::max(device.fp8_speedup, 1.0) * chip.fp8_products
                  : std::max(device.fp4_speedup, 1.0) * chip.fp4_products;
    dense_.seconds_per_flop = 1 / (peak * speed);
    dense_.edge_bytes += calibration_.cast_bytes;
  }
  // A quantized weight is read, and written and read again in 16 bits.
  if (frozen_ && job.training().lora->base_bits < 16) dense_.weight_bytes += 3;
  grouped_ = dense_;
  grouped_.seconds_per_flop /= calibration_.grouped_efficiency;
  const bool vendor =
      kernels.library == hardware::KernelLibrary::kTransformerEngine;
  // The efficiencies are those of heads of 128, whose two products have 256
  // dims.
  attention_seconds_per_flop_ =
      256 / (256 + calibration_.softmax_width) /
      (peak * (vendor ? chip.attention : chip.pytorch_attention));
}

// An idle output costs 2k operations. k is one side of the weight for the
// outputs, the other for the inputs' gradients, and the rows for the weight's
// gradient.
double KernelTime::Apply(const Products& products, const Format& format) const {
  return (tokens_ * products.flops +
          calibration_.idle_outputs * products.widths) *
             format.seconds_per_flop +
         Moving(tokens_ * products.edges * format.edge_bytes +
                products.weights * format.weight_bytes);
}

// A weight's float32 sum is read and written: four times its own bytes.
double KernelTime::WeightGradients(const Products& products,
                                   const Format& format) const {
  return tokens_ *
             (products.flops +
              2 * calibration_.idle_gradient_outputs * products.rows) *
             format.seconds_per_flop +
         Moving(tokens_ * products.edges * format.edge_bytes +
                4 * products.weights * format.weight_bytes);
}

double KernelTime::Attention(const Work& work) const {
  if (work.scores > 0) {
    return tokens_ * (Multiplying(work.attention_flops) +
                      Moving(2 * calibration_.score_passes * work.scores));
  }
  return (tokens_ + calibration_.idle_queries * work.query_share) *
         MinAttentionPerToken(work);
}

double KernelTime::MinAttentionPerToken(const Work& work) const {
  return (work.attention_flops +
          2 * calibration_.softmax_width * work.visible_scores) *
         attention_seconds_per_flop_;
}

double KernelTime::Elementwise(const Work& work) const {
  return Moving(tokens_ * work.elementwise_bytes * library_.elementwise_passes /
                3) +
         work.launches * calibration_.kernel_seconds;
}

double KernelTime::Forward(const Work& work) const {
  return Apply(work.dense, dense_) + Apply(work.experts, grouped_) +
         Apply(work.ends, plain_) + Apply(work.adapters, plain_) +
         Attention(work) + Elementwise(work);
}

double KernelTime::Backward(const Work& work) const {
  const double weights = frozen_ ? WeightGradients(work.adapters, plain_)
                                 : WeightGradients(work.dense, dense_) +
                                       WeightGradients(work.experts, grouped_) +
                                       WeightGradients(work.ends, plain_);
  const double attention = work.scores > 0 ? 2 : kFusedAttentionBackward;
  return Forward(work) + weights + (attention - 1) * Attention(work) +
         Elementwise(work);
}

double KernelTime::MinPerToken(const Work& work) const {
  const double products = work.dense.flops * dense_.seconds_per_flop +
                          work.experts.flops * grouped_.seconds_per_flop +
                          Multiplying(work.ends.flops);
  const double attention =
      work.scores > 0
          ? 3 * Multiplying(work.attention_flops)
          : (1 + kFusedAttentionBackward) * MinAttentionPerToken(work);
  // No cut makes the products' edges or the elementwise bytes fewer in all.
  const double edges = work.dense.edges * dense_.edge_bytes +
                       work.experts.edges * grouped_.edge_bytes;
  return (frozen_ ? 2 : 3) * (products + Moving(edges)) + attention +
         Moving(work.elementwise_bytes * library_.elementwise_passes);
}

}  // namespace meshplan::cost
