#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>

#include "core/training/optimizer.h"

namespace meshplan::training {
namespace {

// Distributed Shampoo's default `max_preconditioner_dim`.
constexpr double kMaxDim = 1024;

// The filtered gradient, and the second moment that its step size is grafted
// from.
std::span<const std::string_view> Moments(bool /*hidden*/) {
  static constexpr std::string_view kMoments[] = {"filtered_grad",
                                                  "grafting_preconditioner"};
  return kMoments;
}

// A dim is cut into pieces of at most kMaxDim. Each block of r x c has a factor
// and its inverse root for both sides: 2 x 4 x (r^2 + c^2) bytes.
double FactorBytes(const TrainedTensor& tensor) {
  const auto squares = [](double size) {
    const double rest = std::fmod(size, kMaxDim);
    return (size - rest) * kMaxDim + rest * rest;
  };
  const auto pieces = [](double size) { return std::ceil(size / kMaxDim); };
  return 8 * tensor.matrices *
         (squares(tensor.rows) * pieces(tensor.columns) +
          (tensor.columns > 1 ? squares(tensor.columns) * pieces(tensor.rows)
                              : 0));
}

// For each side, a block adds its Gram matrix to the factor and is multiplied
// by the inverse root. The roots are renewed too seldom to count.
double StepFlops(const TrainedTensor& tensor) {
  return 4 * tensor.elements() *
         (std::min(tensor.rows, kMaxDim) + std::min(tensor.columns, kMaxDim));
}

}  // namespace

const Optimizer kShampoo = {.name = "Shampoo",
                            .moments = Moments,
                            .factor_bytes = FactorBytes,
                            .step_flops = StepFlops};

}  // namespace meshplan::training
