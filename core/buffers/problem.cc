#include "core/buffers/problem.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"

namespace meshplan::buffers {
namespace {

absl::Status CheckLength(std::string_view field, int64_t length, int64_t wanted,
                         std::string_view of) {
  if (length == 0 || length == wanted) return absl::OkStatus();
  return InvalidArgument(field, ": has ", length, " entries for ", wanted, " ",
                         of, "; give one for each, or none");
}

absl::Status CheckRanks(const BuffersDescription& description) {
  MP_RETURN_IF_ERROR(CheckLength("previous_ranks",
                                 description.previous_ranks.size(),
                                 description.sizes.size(), "buffers"));
  for (size_t i = 0; i < description.previous_ranks.size(); ++i) {
    const int64_t rank = description.previous_ranks[i];
    if (rank >= -1 && rank < description.group_size) continue;
    return InvalidArgument(
        Indexed("previous_ranks", i), ": ", rank, " is outside 0 to ",
        description.group_size - 1,
        "; use the new numbering, and -1 for an owner that is gone");
  }
  MP_RETURN_IF_ERROR(CheckLength("capacities", description.capacities.size(),
                                 description.group_size, "ranks"));
  for (size_t i = 0; i < description.capacities.size(); ++i) {
    if (description.capacities[i] < 0) {
      return InvalidArgument(Indexed("capacities", i), ": ",
                             description.capacities[i],
                             " must not be negative");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<BufferProblem> BufferProblem::Create(
    const BuffersDescription& description, Budget& budget) {
  if (description.group_size < 1) {
    return InvalidArgument("group_size: ", description.group_size,
                           " must be at least 1");
  }
  if (description.alignment < 1) {
    return InvalidArgument("alignment: ", description.alignment,
                           " must be at least 1");
  }
  if (!std::isfinite(description.tolerance) || description.tolerance < 0) {
    return InvalidArgument(
        "tolerance: ", description.tolerance,
        " must be finite and not negative; 0.05 allows 5% above a fresh plan");
  }
  const int64_t count = description.sizes.size();
  if (description.sub_group_count < 0 ||
      description.sub_group_count > std::max<int64_t>(count, 1)) {
    return InvalidArgument("sub_group_count: ", description.sub_group_count,
                           " must be from 1 to the number of parameters, ",
                           count);
  }
  MP_RETURN_IF_ERROR(
      budget.limits().group_size.Check("group_size", description.group_size));
  MP_RETURN_IF_ERROR(budget.limits().list_length.Check("sizes", count));
  MP_RETURN_IF_ERROR(
      CheckLength("costs", description.costs.size(), count, "buffers"));
  MP_RETURN_IF_ERROR(CheckRanks(description));
  MP_RETURN_IF_ERROR(
      budget.Reserve(count + description.costs.size(), sizeof(int64_t)));
  BufferProblem problem(description);
  MP_RETURN_IF_ERROR(problem.AlignSizes(budget));
  MP_RETURN_IF_ERROR(problem.ScaleCosts(budget));
  const auto bound = [&](double total, double largest) {
    return std::max({total / description.group_size, largest, 1.0});
  };
  problem.bytes_bound_ = bound(problem.total_.bytes, problem.largest_.bytes);
  problem.cost_bound_ = bound(problem.total_.cost, problem.largest_.cost);
  return problem;
}

absl::Status BufferProblem::AlignSizes(Budget& budget) {
  const int64_t alignment = description_.alignment;
  const bool power_of_two = std::has_single_bit<uint64_t>(alignment);
  sizes_.reserve(description_.sizes.size());
  for (int64_t size : description_.sizes) {
    MP_RETURN_IF_ERROR(budget.Spend(3));
    if (size < 0) {
      return InvalidArgument(Indexed("sizes", sizes_.size()), ": ", size,
                             " must not be negative");
    }
    const int64_t padding = power_of_two
                                ? -size & (alignment - 1)
                                : (alignment - size % alignment) % alignment;
    const std::optional<int64_t> aligned = CheckedAdd(size, padding);
    const std::optional<int64_t> total =
        aligned ? CheckedAdd(total_.bytes, *aligned) : std::nullopt;
    if (!total) {
      return InvalidArgument(Indexed("sizes", sizes_.size()), ": with ", size,
                             " the aligned total overflows 64 bits");
    }
    sizes_.push_back(*aligned);
    total_.bytes = *total;
    largest_.bytes = std::max(largest_.bytes, *aligned);
  }
  return absl::OkStatus();
}

absl::Status BufferProblem::ScaleCosts(Budget& budget) {
  double total = 0;
  for (size_t i = 0; i < costs().size(); ++i) {
    MP_RETURN_IF_ERROR(budget.Spend(1));
    if (!std::isfinite(costs()[i]) || costs()[i] < 0) {
      return InvalidArgument(Indexed("costs", i), ": ", costs()[i],
                             " must be finite and not negative");
    }
    total += costs()[i];
  }
  if (!std::isfinite(total)) {
    return InvalidArgument("costs: their total overflows; use a larger unit");
  }
  if (total == 0) return absl::OkStatus();
  // A power of two loses nothing of costs that are integers.
  const int exponent = 60 - std::ilogb(total);
  scaled_costs_.reserve(costs().size());
  return budget.ForEach(costs().size(), 8, [&](int64_t i) {
    scaled_costs_.push_back(std::ldexp(costs()[i], exponent));
    total_.cost += scaled_costs_.back();
    largest_.cost = std::max(largest_.cost, scaled_costs_.back());
  });
}

std::vector<Load> BufferProblem::LoadsUnder(const Owners& owners) const {
  std::vector<Load> loads(group_size());
  for (int i = 0; i < buffer_count(); ++i) {
    loads[owners[i]] = loads[owners[i]] + LoadOf(i);
  }
  return loads;
}

int64_t BufferProblem::MovedBytes(const Owners& owners) const {
  int64_t moved = 0;
  for (size_t i = 0; i < previous_ranks().size(); ++i) {
    moved += owners[i] == previous_ranks()[i] ? 0 : sizes_[i];
  }
  return moved;
}

}  // namespace meshplan::buffers
