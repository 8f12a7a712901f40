#include "core/algebra/cut_guesses.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/factors.h"
#include "core/base/status_macros.h"
#include "core/layout/layout.h"
#include "core/mesh/mesh.h"
#include "core/mesh/position_digits.h"
#include "core/tensor/tensor_type.h"

namespace meshplan::algebra {
namespace {

constexpr int kMaxSteps = 5000;

using Accept = absl::FunctionRef<absl::StatusOr<bool>(const Cuts&)>;

class Guesser {
 public:
  Guesser(const Layout& layout, const Shape& shape, Budget& budget,
          Accept accept)
      : layout_(layout), shape_(shape), budget_(budget), accept_(accept) {}

  // The meshes with the fewest factors come first.
  absl::Status Run() {
    AxisList axes;
    for (const AxisList& of_dim : layout_.sharding().split) {
      axes.insert(axes.end(), of_dim.begin(), of_dim.end());
    }
    std::ranges::sort(axes);
    const uint64_t shards = layout_.mesh().SizeOf(axes);
    MP_ASSIGN_OR_RETURN(divisors_, Divisors(shards, budget_));
    const std::vector<PositionDigit> runs =
        PositionDigits(layout_.mesh(), axes);
    for (int splits = 0; splits < std::bit_width(shards); ++splits) {
      MP_RETURN_IF_ERROR(Factor(runs, runs[0].size, splits));
    }
    return absl::OkStatus();
  }

 private:
  // Splits the runs of cutting axes `splits` more times. Of the first, the
  // minor `rest` is left.
  absl::Status Factor(std::span<const PositionDigit> runs, int64_t rest,
                      int splits) {
    if (++steps_ > kMaxSteps) return absl::OkStatus();
    factors_.push_back({rest, runs[0].stride});
    if (runs.size() > 1) {
      MP_RETURN_IF_ERROR(Factor(runs.subspan(1), runs[1].size, splits));
    } else if (splits == 0) {
      MP_RETURN_IF_ERROR(Probe());
    }
    factors_.pop_back();
    for (auto size = divisors_.begin() + 1;
         splits > 0 && *size < rest && steps_ < kMaxSteps; ++size) {
      MP_RETURN_IF_ERROR(budget_.Spend(10));
      if (rest % *size != 0) continue;
      factors_.push_back({*size, rest / *size * runs[0].stride});
      MP_RETURN_IF_ERROR(Factor(runs, rest / *size, splits - 1));
      factors_.pop_back();
    }
    return absl::OkStatus();
  }

  // The flat index of a device's first element, if it has any.
  std::optional<int64_t> StartAt(int64_t position) const {
    int64_t start = 0;
    for (int dim = 0; dim < layout_.rank(); ++dim) {
      const Range range = layout_.RangeAt(position, dim);
      if (range.empty()) return std::nullopt;
      start = start * layout_.shape()[dim] + range.begin;
    }
    return start;
  }

  // One step along a factor shows the dim that it cuts, and its place there.
  absl::Status Probe() {
    MP_RETURN_IF_ERROR(budget_.Spend(100 * factors_.size() * layout_.rank()));
    std::multimap<int64_t, PositionDigit, std::greater<>> by_start;
    std::vector<PositionDigit> idle;
    for (const PositionDigit& factor : factors_) {
      const std::optional<int64_t> start = StartAt(factor.stride);
      if (!start) idle.push_back(factor);
      if (start > 0) by_start.emplace(*start, factor);
    }
    Cuts cuts(shape_.size());
    for (const auto& [start, factor] : by_start) {
      int64_t index = start;
      size_t dim = shape_.size() - 1;
      for (; index % shape_[dim] == 0; --dim) index /= shape_[dim];
      if (index > shape_[dim]) return absl::OkStatus();
      cuts[dim].push_back(factor);
    }
    return Insert(idle, cuts);
  }

  absl::Status Insert(std::span<const PositionDigit> idle, Cuts& cuts) {
    if (idle.empty()) {
      MP_RETURN_IF_ERROR(budget_.Spend(5000));
      MP_ASSIGN_OR_RETURN(const bool accepted, accept_(cuts));
      steps_ = accepted ? kMaxSteps : steps_ + 1;
      return absl::OkStatus();
    }
    for (std::vector<PositionDigit>& of_dim : cuts) {
      for (size_t place = 0; place <= of_dim.size() && steps_ < kMaxSteps;
           ++place) {
        of_dim.insert(of_dim.begin() + place, idle[0]);
        MP_RETURN_IF_ERROR(Insert(idle.subspan(1), cuts));
        of_dim.erase(of_dim.begin() + place);
      }
    }
    return absl::OkStatus();
  }

  const Layout& layout_;
  const Shape& shape_;
  Budget& budget_;
  const Accept accept_;
  std::vector<int64_t> divisors_;
  std::vector<PositionDigit> factors_;
  int steps_ = 0;
};

}  // namespace

absl::Status GuessCuts(const Layout& layout, const Shape& shape, Budget& budget,
                       Accept accept) {
  return Guesser(layout, shape, budget, accept).Run();
}

}  // namespace meshplan::algebra
