#ifndef MESHPLAN_CORE_SCATTER_SWEEP_H_
#define MESHPLAN_CORE_SCATTER_SWEEP_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/scatter/geometry.h"
#include "core/scatter/problem.h"

namespace meshplan::scatter {

// Part of a flat tensor, aligned to its elements.
struct View {
  const void* data;  // Points at `elements.begin`.
  Range elements;
};

// One thread's pass over the windows that touch some rows of the result, in
// row-major order. Every element therefore sees the same combines in the same
// order, however the rows are divided.
class Sweep {
 public:
  // Is told of steps of work. False stops the sweep, which is then of no more
  // use.
  using Progress = std::function<bool(int64_t)>;

  // Reserves its memory in `budget`. Keeps a reference to `geometry`.
  static absl::StatusOr<std::unique_ptr<Sweep>> Create(
      const ScatterProblem& problem, const Geometry& geometry, Budget& budget);

  virtual ~Sweep() = default;

  // The views must cover geometry.InputsOf(rows). `result` gets just `rows`.
  virtual bool Run(View operand, View source, Range rows, void* result,
                   bool bypass_cache, const Progress& progress) = 0;
};

}  // namespace meshplan::scatter

#endif  // MESHPLAN_CORE_SCATTER_SWEEP_H_
