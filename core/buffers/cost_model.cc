#include "core/buffers/cost_model.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::buffers {

absl::StatusOr<CostModel> CostModel::Create(
    std::span<const double> coefficients, double min_cost) {
  constexpr size_t kMaxCoefficients = 16;
  if (coefficients.empty() || coefficients.size() > kMaxCoefficients) {
    return InvalidArgument("cost_coefficients: has ", coefficients.size(),
                           " entries; give 1 to ", kMaxCoefficients,
                           ", from the constant term up");
  }
  for (size_t i = 0; i < coefficients.size(); ++i) {
    if (!std::isfinite(coefficients[i])) {
      return InvalidArgument(Indexed("cost_coefficients", i), ": ",
                             coefficients[i], " must be finite");
    }
  }
  if (!std::isfinite(min_cost) || min_cost < 0) {
    return InvalidArgument("min_cost: ", min_cost,
                           " must be finite and not negative");
  }
  return CostModel({coefficients.begin(), coefficients.end()}, min_cost);
}

// The last bit decides ties between owners, so this rounds as Shampoo does: by
// Horner's rule, as NumPy's polyval, and with Neumaier's compensation, as
// Python's sum since 3.12.
double CostModel::CostOf(const Box& block) const {
  double sum = 0;
  double lost = 0;
  for (const Range& range : block) {
    double term = 0;
    for (size_t power = coefficients_.size(); power-- > 0;) {
      term = coefficients_[power] + term * range.size();
    }
    term = std::max(min_cost_, term);
    const double next = sum + term;
    lost += (std::max(sum, term) - next) + std::min(sum, term);
    sum = next;
  }
  return std::isfinite(sum) ? sum + lost : sum;
}

}  // namespace meshplan::buffers
