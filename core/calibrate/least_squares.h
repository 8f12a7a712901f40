#ifndef MESHPLAN_CORE_CALIBRATE_LEAST_SQUARES_H_
#define MESHPLAN_CORE_CALIBRATE_LEAST_SQUARES_H_

#include <cstddef>
#include <utility>
#include <vector>

namespace meshplan::calibrate {

// The normal equations of a small linear least-squares problem.
class LeastSquares {
 public:
  // The factors that are not 0 in one equation, by their unknown.
  using Row = std::vector<std::pair<int, double>>;

  explicit LeastSquares(size_t unknowns)
      : size_(unknowns), matrix_(unknowns * unknowns), right_(unknowns) {}

  // Asks for row . x = target.
  void Add(const Row& row, double target, double weight);

  // Each unknown needs an equation of its own, such as a prior. `damping`
  // shortens the solution, as in the method of Levenberg and Marquardt.
  std::vector<double> Solve(double damping) const;

 private:
  size_t size_;
  std::vector<double> matrix_;
  std::vector<double> right_;
};

}  // namespace meshplan::calibrate

#endif  // MESHPLAN_CORE_CALIBRATE_LEAST_SQUARES_H_
