#include "core/calibrate/least_squares.h"

#include <cstddef>
#include <vector>

namespace meshplan::calibrate {

void LeastSquares::Add(const Row& row, double target, double weight) {
  for (const auto& [i, left] : row) {
    right_[i] += weight * left * target;
    for (const auto& [j, factor] : row)
      matrix_[i * size_ + j] += weight * left * factor;
  }
}

// The matrix is positive definite, so Gauss's elimination needs no pivoting.
std::vector<double> LeastSquares::Solve(double damping) const {
  std::vector<double> a = matrix_;
  std::vector<double> x = right_;
  for (size_t i = 0; i < size_; ++i) a[i * size_ + i] *= 1 + damping;
  for (size_t i = 0; i < size_; ++i) {
    for (size_t row = i + 1; row < size_; ++row) {
      const double factor = a[row * size_ + i] / a[i * size_ + i];
      for (size_t j = i; j < size_; ++j)
        a[row * size_ + j] -= factor * a[i * size_ + j];
      x[row] -= factor * x[i];
    }
  }
  for (size_t i = size_; i-- > 0;) {
    for (size_t j = i + 1; j < size_; ++j) x[i] -= a[i * size_ + j] * x[j];
    x[i] /= a[i * size_ + i];
  }
  return x;
}

}  // namespace meshplan::calibrate
