#include "core/transfer/matching.h"

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"

namespace meshplan::transfer {

absl::StatusOr<std::vector<int>> HeaviestMatching(
    const std::vector<std::vector<int64_t>>& weights, Budget& budget) {
  const int size = weights.size();
  const Int128 far = Int128{1} << 100;
  // Column `size` is where each new row starts. Prices keep every slack, the
  // two prices minus the weight, from falling below zero.
  std::vector<int> row_in(size + 1, -1);
  std::vector<Int128> row_price(size);
  std::vector<Int128> column_price(size + 1);
  for (int row = 0; row < size; ++row) {
    std::vector<Int128> slack(size, far);
    std::vector<int> came_from(size);
    std::vector<bool> reached(size + 1);
    int column = size;
    for (row_in[column] = row; row_in[column] >= 0;) {
      MP_RETURN_IF_ERROR(budget.Spend(6 * int64_t{size}));
      reached[column] = true;
      const int from = row_in[column];
      int nearest = -1;
      for (int next = 0; next < size; ++next) {
        if (reached[next]) continue;
        if (const Int128 direct =
                row_price[from] + column_price[next] - weights[from][next];
            direct < slack[next]) {
          slack[next] = direct;
          came_from[next] = column;
        }
        if (nearest < 0 || slack[next] < slack[nearest]) nearest = next;
      }
      const Int128 step = slack[nearest];
      for (int other = 0; other <= size; ++other) {
        if (reached[other]) {
          row_price[row_in[other]] -= step;
          column_price[other] += step;
        } else {
          slack[other] -= step;
        }
      }
      column = nearest;
    }
    for (; column != size; column = came_from[column]) {
      row_in[column] = row_in[came_from[column]];
    }
  }
  std::vector<int> columns(size);
  for (int column = 0; column < size; ++column) {
    columns[row_in[column]] = column;
  }
  return columns;
}

}  // namespace meshplan::transfer
