#ifndef MESHPLAN_CORE_BUFFERS_COST_MODEL_H_
#define MESHPLAN_CORE_BUFFERS_COST_MODEL_H_

#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::buffers {

// Shampoo's PolynomialComputationalCostModel, to the bit: a block costs the sum
// over its dims of a polynomial in their size.
class CostModel {
 public:
  // `coefficients` run from the constant term up. No dim costs less than
  // `min_cost`.
  static absl::StatusOr<CostModel> Create(std::span<const double> coefficients,
                                          double min_cost);
  // The bytes of a float32 factor and inverse root for each dim.
  static CostModel PreconditionerBytes() { return {{0, 0, 8}, 0}; }
  // Proportional to the work of the root inverses.
  static CostModel RootInverse() { return {{0, 0, 0, 1}, 0}; }

  double CostOf(const Box& block) const;

 private:
  CostModel(std::vector<double> coefficients, double min_cost)
      : coefficients_(std::move(coefficients)), min_cost_(min_cost) {}

  std::vector<double> coefficients_;
  double min_cost_;
};

}  // namespace meshplan::buffers

#endif  // MESHPLAN_CORE_BUFFERS_COST_MODEL_H_
